# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Carries the link's messages to a running module and back, over the task's own kind of connection."""

from __future__ import annotations

import copy
import io
import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from typing import IO, Any, cast

from ..module_utils._link.wire import CONNECTOR, Message, Tokens, read_message
from ..module_utils._text.display import one_line

_NOT_EXECUTABLE = 126


class NoModule(Exception):
    """The connector ran, and the module was not listening. Nothing was delivered."""


class PollingChannel:
    """Starts a connector for each request, and writes the request to its stdin."""

    def __init__(self, connection: Any, interpreter: str, tokens: Tokens) -> None:
        self._connection = copy.copy(connection)  # The task's own is busy with the module, and may expect become.
        self._connection.become = None
        self._tokens = "".join(tokens).encode()
        self._greeting = f"{tokens.module}\n".encode()
        # Only the become user may be able to run the modules' interpreter.
        script = f'{interpreter} -ISc "$1" && exit; [ $? -ge {_NOT_EXECUTABLE} ] && exec python3 -ISc "$1"'
        self._command = shlex.join(["/bin/sh", "-c", script, "sh", CONNECTOR])

    def exchange(self, request: Message) -> Message:
        stdin = b"".join([self._tokens, *request.parts()])
        code, stdout, stderr = self._run(stdin)
        _, greeting, response = stdout.partition(self._greeting)
        if not greeting:
            raise _why_not(code, stderr)
        return read_message(io.BytesIO(response))

    def close(self) -> None:
        """Ends a request that is on its way, if that is possible."""

    def _run(self, stdin: bytes) -> Any:
        return self._connection.exec_command(self._command, in_data=stdin, sudoable=False)


class FileChannel(PollingChannel):
    """For a connection that cannot write to a command's stdin, such as paramiko_ssh. The file goes once it is open."""

    def _run(self, stdin: bytes) -> Any:
        code, stdout, stderr = self._connection.exec_command("mktemp", sudoable=False)
        if code:
            return code, b"", stderr
        path = os.fsdecode(stdout.splitlines()[-1])
        with tempfile.NamedTemporaryFile() as request:
            request.write(stdin)
            request.flush()
            self._connection.put_file(request.name, path)
        script = f'exec <"$1"; rm "$1"; exec {self._command}'
        return self._connection.exec_command(shlex.join(["/bin/sh", "-c", script, "sh", path]), sudoable=False)


class StreamingChannel(PollingChannel):
    """Keeps one connector for the whole task. Ansible's own exec_command takes quadratic time over a large output."""

    _process: subprocess.Popen[bytes] | None = None

    def exchange(self, request: Message) -> Message:
        process = self._process or self._start()
        request.write(cast(IO[bytes], process.stdin))
        return read_message(cast(IO[bytes], process.stdout))

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            with suppress(OSError):
                cast(IO[bytes], process.stdin).close()

    def _start(self) -> subprocess.Popen[bytes]:
        with tempfile.TemporaryFile() as stderr:
            process = subprocess.Popen(self._argv(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
            self._process, stdin = process, cast(IO[bytes], process.stdin)
            with suppress(BrokenPipeError):
                stdin.write(self._tokens)
                stdin.flush()
            if self._greeting in cast(IO[bytes], process.stdout):
                return process
            code = process.wait()
            self.close()
            stderr.seek(0)
            raise _why_not(code, stderr.read())

    def _argv(self) -> list[Any]:
        connection = self._connection
        if connection.transport == "local":
            return ["/bin/sh", "-c", self._command]
        # Ansible has no public way to stream, or to learn the ssh command that it would run.
        host = connection.host = connection.get_option("host") or connection._play_context.remote_addr
        ssh, *words = connection._build_command(
            connection.get_option("ssh_executable"), "ssh", "-T", host, self._command
        )
        return [ssh, "-o", "ControlMaster=no", *words]  # Or it races with the module's own ssh to become the master.


def open_channel(connection: Any, interpreter: str, tokens: Tokens) -> PollingChannel:
    """Only Ansible's own code can answer ssh's prompt for a password."""
    is_plain_ssh = connection.transport == "ssh" and not (
        connection.get_option("password") or connection._play_context.password
    )
    if is_plain_ssh or connection.transport == "local":
        return StreamingChannel(connection, interpreter, tokens)
    return (PollingChannel if connection.has_pipelining else FileChannel)(connection, interpreter, tokens)


def _why_not(code: int, stderr: bytes) -> Exception:
    words = one_line(stderr.decode(errors="replace"))
    return OSError(f"the connector exited with code {code} on the host: {words}") if code else NoModule()
