---

# For: sandbox_destroy sandbox_prune
removed:
  description: The objects that are now gone, as C(kind), C(id) and C(name).
  returned: always
  type: list
  elements: dict
kept:
  description: The volumes that O(keep_volume) left, as C(kind), C(id) and C(name).
  returned: always
  type: list
  elements: dict

# For: sandbox_fetch sandbox_run
files:
  description: How many files and links were fetched, also those that the host already had.
  returned: always
  type: int
bytes:
  description: How much they hold.
  returned: always
  type: int
refused:
  description: The first 1000 things that the fetch left out, as C(path) and C(reason).
  returned: always
  type: list
  elements: dict
refused_count:
  description: How many there are in all.
  returned: always
  type: int

# For: all
changed:
  description: Whether something on the host changed, also when the task failed half-way.
  returned: always
  type: bool
cancelled:
  description: Whether a signal, or the controller's leaving, ended the task.
  returned: always
  type: bool
failures:
  description:
    - The first 25 engine operations that failed, as C(op), C(ref), C(code), C(message) and C(timed_out).
    - C(code) is the engine's HTTP status, V(124) for a deadline, or V(0) where no reply came.
  returned: always
  type: list
  elements: dict
failure_count:
  description: The exact number of failures, also past 25. One fault counts once.
  returned: always
  type: int
remaining:
  description: Every object that should be gone or stopped and is not known to be, as C(kind), C(id) and C(name).
  returned: always
  type: list
  elements: dict
verified:
  description: Whether the closing look at the engine succeeded.
  returned: always
  type: bool
