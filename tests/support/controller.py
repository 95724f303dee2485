"""Runs the real ansible and ansible-playbook."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .machine import ROOT, processes, wait_for

COLLECTION = "buildhost.sandbox"


def clean_environment(home):
    """Nothing of the user's settings for Ansible, Docker or buffering, and no default engine to fall back on."""
    settings = "ANSIBLE_", "DOCKER_", "PYTHONUNBUFFERED"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(settings)}
    return {
        **environment,
        "LC_ALL": "C.UTF-8",
        "DOCKER_HOST": f"unix://{home}/no-engine.sock",
        "DOCKER_CONFIG": str(home),
        "ANSIBLE_ASYNC_DIR": f"{home}/async",
        "ANSIBLE_HOME": str(home),
        "ANSIBLE_REMOTE_TEMP": f"{home}/remote",
        "ANSIBLE_LOCALHOST_WARNING": "false",
        "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
    }


class Run:
    def __init__(self, argv, directory, environment, cwd, stdout=None):
        self._results = directory / "results.jsonl"
        self._output = directory / "output.txt"
        self._results.touch()
        with open(self._output, "w") as output:
            self.process = subprocess.Popen(
                [str(word) for word in argv],
                stdin=subprocess.DEVNULL,
                stdout=stdout or output,
                stderr=output,
                cwd=cwd,
                env={**environment, "RECORD_TO": str(self._results)},
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
            )

    def wait(self, rc=None, seconds=600):
        self.rc = self.process.wait(seconds)
        self.output = self._output.read_text()
        self.results = [json.loads(line) for line in self._results.read_text().splitlines()]
        assert rc in (None, self.rc), self.output
        return self

    def has_ended(self):
        return self.process.poll() is not None

    def wait_for_output(self, text):
        wait_for(lambda: text in self._output.read_text() or self.has_ended(), f"the output {text!r}")
        assert text in self._output.read_text(), self._output.read_text()

    @property
    def result(self):
        assert len(self.results) == 1, self.output
        return self.results[0]

    def ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def close_terminal(self):
        os.killpg(self.process.pid, signal.SIGHUP)

    def terminate(self):
        self.process.terminate()


class Controller:
    def __init__(self, directory, bin_directory, python, defaults):
        self.directory = directory
        self.bin = Path(bin_directory)
        self.python = python
        self.defaults = defaults
        self.environment = {
            **clean_environment(directory),
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".collections"),
            "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).parent / "callbacks"),
            "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).parent / "connections"),
            "ANSIBLE_LOAD_CALLBACK_PLUGINS": "true",
        }
        self._runs = []

    def start(self, program, *arguments, cwd=None, stdout=None, **environment):
        place = self.directory / f"run-{len(self._runs)}"
        place.mkdir()
        merged = {key: str(value) for key, value in {**self.environment, **environment}.items() if value is not None}
        self._runs.append(Run([self.bin / program, *arguments], place, merged, cwd or self.directory, stdout))
        return self._runs[-1]

    def adhoc(self, short_name, *flags, **params):
        arguments = json.dumps({**self.defaults, **params})
        return self.start(
            "ansible",
            "localhost",
            "-m",
            f"{COLLECTION}.sandbox_{short_name}",
            "-a",
            arguments,
            *flags,
            *self.interpreter(),
        )

    def playbook(self, path, *flags, **environment):
        return self.start("ansible-playbook", path, *self.interpreter(), *flags, **environment)

    def play(self, tasks, *flags, hosts="localhost", **environment):
        """The connection options reach the tasks through the action group."""
        defaults = {f"group/{COLLECTION}.sandbox": self.defaults}
        path = self.directory / f"play-{len(self._runs)}.yml"
        path.write_text(
            json.dumps([{"hosts": hosts, "gather_facts": False, "module_defaults": defaults, "tasks": tasks}])
        )
        return self.playbook(path, *flags, **environment)

    def module_pid(self):
        """The module that this controller runs. Its watchdog is a child with the same command line."""
        marks = self.python, str(self.directory), "AnsiballZ_"
        ours = {
            pid: parent
            for pid, parent, words in processes()
            if words.startswith(marks[0]) and all(m in words for m in marks)
        }
        (pid,) = [pid for pid, parent in ours.items() if parent not in ours]
        return pid

    def interpreter(self):
        return "-e", f"ansible_python_interpreter={self.python}"

    def close(self):
        for run in self._runs:
            if run.process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(run.process.pid, signal.SIGKILL)
                run.process.wait()


def task(short_name, keywords=(), /, **params):
    return {f"{COLLECTION}.sandbox_{short_name}": params, **dict(keywords)}
