"""Private mount and process namespaces for servers. Nothing in them can outlive this process."""

import signal
import subprocess
import sys
import time

from .machine import children

# Their process 1. It ends with its input, and the kernel then kills all the rest.
_HOLDER = "import signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(flush=True); sys.stdin.read()"


class Namespaces:
    def __init__(self, script, *more):
        """`script` prepares them, and `more` are flags for further namespaces."""
        self._flags = ["--mount", "--pid", *more]
        self._servers = []
        holder = ["sh", "-ec", f'{script}\nexec "$@"', "sh", sys.executable, "-c", _HOLDER]
        self._holder = subprocess.Popen(
            ["unshare", *self._flags, "--fork", "--mount-proc", *holder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout.readline(), "could not make private namespaces"
        (self._init,) = children(self._holder.pid)

    def inside(self, *argv):
        return ["nsenter", "--target", str(self._init), *self._flags, *map(str, argv)]

    def spawn(self, *argv, log, stdin=subprocess.DEVNULL, env=None):
        """Returns the nsenter whose one child is the server."""
        with open(log, "ab") as file:
            options = {"stdin": stdin, "stdout": file, "stderr": file, "env": env, "start_new_session": True}
            self._servers.append(subprocess.Popen(self.inside(*argv), **options))
        return self._servers[-1]

    def close(self):
        self._holder.stdin.close()
        self._holder.stdout.close()
        for server in self._servers:
            while server.poll() is None:
                server.send_signal(signal.SIGCONT)  # nsenter stops itself when its child is stopped.
                time.sleep(0.02)
        self._holder.wait(60)
