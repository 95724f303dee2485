# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The one exception family. Operations catch it and record it in their outcome."""

from __future__ import annotations

from .._text.display import one_line

TIMEOUT_CODE = 124
CANCELLED_CODE = 130


class SandboxError(Exception):
    """Ends an operation. Its text is for a person."""


class BadInput(SandboxError):
    """An option that cannot be used."""


class PreconditionFailed(SandboxError):
    """The engine answered, and what it showed rules the operation out."""


class SandboxRemoved(PreconditionFailed):
    """Another task, such as a prune, has taken the sandbox away."""

    def __init__(self) -> None:
        super().__init__("The sandbox was removed while this task was using it.")


class Cancelled(SandboxError):
    """The task was told to end."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The task was cancelled ({reason}).")


class EngineError(SandboxError):
    """An engine call, or the look that checks it, went wrong."""

    def __init__(self, op: str, ref: str, code: int, message: str) -> None:
        self.op = op
        self.ref = one_line(ref)
        self.code = code
        self.message = one_line(message)
        super().__init__(f"{op} {self.ref}".rstrip() + f": [{code}] {self.message}")


class Refused(EngineError):
    """The engine answered with an error."""


class VerificationFailed(EngineError):
    """The engine reported success, but its answer is unreadable or a second look contradicts it."""


class NoReply(EngineError):
    """The engine gave no whole answer, so it may or may not have acted."""


class Unreachable(NoReply):
    """The connection could not be made, or broke."""

    def __init__(self, op: str, ref: str, message: str) -> None:
        super().__init__(op, ref, 0, message)


class ClientFailed(NoReply):
    """The SDK, or a library or program that it needs, failed on the build host."""

    def __init__(self, op: str, ref: str, message: str) -> None:
        super().__init__(op, ref, 0, message)


class TimedOut(NoReply):
    """A deadline passed."""

    def __init__(self, op: str, ref: str, seconds: float) -> None:
        super().__init__(op, ref, TIMEOUT_CODE, f"timed out after {seconds:g} s")


def is_missing(error: BaseException) -> bool:
    return isinstance(error, Refused) and error.code == 404
