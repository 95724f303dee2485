"""Runs a module as Ansible does, less the packing: its main() in a process of its own, with JSON in and JSON out."""

import gc
import importlib
import io
import json
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import nullcontext, suppress

from .machine import ROOT

MODULES = sorted(path.stem.removeprefix("sandbox_") for path in (ROOT / "plugins/modules").glob("sandbox_*.py"))


def module(name):
    return importlib.import_module(f"ansible_collections.buildhost.sandbox.plugins.modules.sandbox_{name}")


class Interrupt:
    """Calling it sends SIGTERM to the module that it was given to, if that is still running."""

    def __init__(self):
        self.pid = None

    def __call__(self):
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            time.sleep(0.1)  # So that the module has seen it before the test goes on.


class ModuleDied(Exception):
    """It ended without a result. The arguments are its exit code and its output."""


_forking = threading.Lock()  # A child must not inherit an import that another thread has half done.


def run_module(short_name, params, *, check_mode=False, interrupt=None, around=nullcontext):
    """`around` makes a context manager that is entered in the module's process."""
    arguments = {**params, "_ansible_check_mode": check_mode, "_ansible_diff": True, "_ansible_no_log": True}
    request = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()
    interrupt = interrupt or Interrupt()
    with tempfile.TemporaryFile() as output:
        with _forking, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About a fork beside threads.
            main = module(short_name).main
            pid = interrupt.pid = os.fork()
            if pid == 0:
                _become_module(main, request, output.fileno(), around)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except BaseException:  # The test has timed out.
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            interrupt.pid = None
        output.seek(0)
        printed = output.read().decode()
    try:
        result = json.loads(printed)
    except ValueError:
        raise ModuleDied(code, printed) from None
    assert code == result["failed"], printed
    notes = [each if isinstance(each, str) else each["event"]["msg"] for each in result.get("warnings", [])]
    return {"msg": "", "diff": None, **result, "warnings": notes}


def _become_module(main, request, output, around):
    code = 2
    try:
        gc.freeze()  # Or an inherited object could close its descriptor again.
        signal.alarm(0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.closerange(3, 4096)
        sys.argv[1:], sys.stdin = [], io.TextIOWrapper(io.BytesIO(request))
        sys.stdout = sys.stderr = open(1, "w", closefd=False)  # noqa: SIM115
        with around():
            main()
    except SystemExit as ended:
        code = ended.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)
