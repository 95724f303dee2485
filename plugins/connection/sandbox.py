# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs Ansible's own modules inside a sandbox, on the runner that sandbox_exec uses."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError, AnsibleFileNotFound
from ansible.plugins.connection import ConnectionBase
from ansible.utils.display import Display

from ..module_utils._base.errors import SandboxError
from ..module_utils._base.text.display import one_line, quoted
from ..module_utils._base.units import MIB, parse_size
from ..module_utils._sandbox.container.lease import KEEPER_PATH
from ..plugin_utils._orphan import ending_with_the_controller
from ..plugin_utils._session import Session

DOCUMENTATION = r"""
name: sandbox
author: The buildhost.sandbox maintainers
short_description: Run tasks inside a sandbox
description:
  - Runs any Ansible module inside the sandbox that C(ansible_host) names, as the sandbox's user. Most modules need
    Python in the sandbox's image.
  - If a task times out or is cancelled, the sandbox is stopped, which ends every process that the task started. The
    next task starts the sandbox again. The restart keeps the workspace and empties C(/tmp).
  - Files are transferred byte for byte. A fetched file does not keep its mode, and must not be larger than O(max_size).
  - The controller connects to the engine directly. For an engine on another host, use TLS, or forward the engine's
    socket with C(ssh -N -L /path/to/local.sock:/var/run/docker.sock HOST).
notes:
  - The playbook itself is still trusted. Its lookups, templates and delegated tasks run on the controller.
  - Task results, including facts, come from the sandbox, so code in the sandbox can forge them.
  - M(ansible.builtin.fetch) never writes a regular file through a symbolic link.
  - If the source is not a regular file (a FIFO, for example), M(ansible.builtin.fetch) reads it with
    M(ansible.builtin.slurp) and writes C(dest) itself. Only O(max_output) and O(command_timeout) limit such a fetch.
    M(buildhost.sandbox.sandbox_fetch) always applies its limits.
  - In a sandbox with C(read_only=false), C(become) runs the task as C(become_user). The engine changes the user, so the
    image needs no C(sudo), and the method, its flags and its password are not used. In any other sandbox, C(become)
    works only if C(become_user) is the sandbox's own user. C(ansible_user) is not used.
  - Background processes, including C(async) tasks, keep running after a task ends normally.
  - The files of a task that was stopped, such as a rendered template, stay in C(~/.ansible/tmp) in the sandbox.
  - If the controller loses the engine while a command runs, the task fails, and only the sandbox's C(ttl) stops the
    command.
requirements:
  - The C(docker) SDK on the controller
options:
  remote_addr:
    description: The sandbox's name.
    type: str
    vars:
      - name: inventory_hostname
      - name: ansible_host
  command_timeout:
    description: The timeout for each command, and for each 32MiB of a file that is sent to the sandbox.
    type: raw
    default: 30m
    vars:
      - name: ansible_sandbox_timeout
  start:
    description: Start the sandbox if it is stopped.
    type: bool
    default: true
    vars:
      - name: ansible_sandbox_start
  max_size:
    description: The maximum size of a fetched file.
    type: raw
    default: 2GiB
    vars:
      - name: ansible_sandbox_max_size
  max_output:
    description: The maximum size of a module's output, including its result. A task that prints more fails.
    type: raw
    default: 64MiB
    vars:
      - name: ansible_sandbox_max_output
  pipelining:
    description: Send modules through stdin, which saves four commands for each task.
    type: bool
    default: true
    vars:
      - name: ansible_sandbox_pipelining
  label_prefix:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_label_prefix
  api_timeout:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: raw
    vars:
      - name: ansible_sandbox_api_timeout
  docker_host:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_docker_host
  api_version:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_api_version
  tls:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: bool
    vars:
      - name: ansible_sandbox_tls
  validate_certs:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: bool
    vars:
      - name: ansible_sandbox_validate_certs
  ca_path:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_ca_path
  client_cert:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_client_cert
  client_key:
    description: As in M(buildhost.sandbox.sandbox_exec), with the same default.
    type: str
    vars:
      - name: ansible_sandbox_client_key
"""

_PIECE = 32 * MIB  # A file is sent in pieces of this size, which bounds the memory used.
_REMOVES_TEMPORARY_FILES = re.compile(r"rm -f -r .*/ansible-tmp-[^/]*/")  # Ansible runs this after each task.
_WRITE = f'PATH={KEEPER_PATH}; [ "$2" != 0 ] || : >"$1" && cat >>"$1" && wc -c <"$1"'
_READ = f'PATH={KEEPER_PATH}; [ -f "$1" ] || {{ echo it is not a regular file >&2; exit 1; }}; head -c "$2" <"$1"'


class Connection(ConnectionBase):
    transport = "buildhost.sandbox.sandbox"
    has_pipelining = True
    has_tty = False
    _was_cut_short = False

    def get_option(self, option: str, hostvars: Any = None) -> Any:
        """Hide the remote user, or Ansible would look for that user's home in the sandbox."""
        return None if option == "remote_user" else super().get_option(option, hostvars)

    def set_become_plugin(self, plugin: Any) -> None:
        """Have the plugin mark the commands that it would wrap in sudo or su, which no-new-privileges would refuse."""
        if plugin:
            plugin.build_become_command = lambda cmd, shell: f": {self._mark}; {cmd}"
        super().set_become_plugin(plugin)

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        user = str(self.become.get_option("become_user") or "root") if self.become and self._mark in cmd else None
        if self._was_cut_short and _REMOVES_TEMPORARY_FILES.search(cmd):  # It would restart the stopped sandbox.
            return 0, b"", b""
        Display().vvv(f"EXEC {cmd}", host=self.get_option("remote_addr"))
        return self._run(["/bin/sh", "-c", cmd], in_data, become_user=user)

    def put_file(self, in_path: str, out_path: str) -> None:
        Display().vvv(f"PUT {in_path} TO {out_path}", host=self.get_option("remote_addr"))
        if not os.path.isfile(in_path):
            raise AnsibleFileNotFound(f"{quoted(in_path)} is not a file on the controller.")
        with open(in_path, "rb") as file:
            sent = 0
            while (piece := file.read(_PIECE)) or not sent:
                code, size, words = self._run(["/bin/sh", "-c", _WRITE, "sh", out_path, str(sent)], piece)
                sent += len(piece)
                if code or size.strip() != b"%d" % sent:
                    raise AnsibleError(f"{quoted(out_path)} did not arrive whole in the sandbox: {_text(words)}")
                if not piece:
                    break

    def fetch_file(self, in_path: str, out_path: str) -> None:
        """Fetch a file's content. `out_path` changes only after all of it has arrived."""
        Display().vvv(f"FETCH {in_path} TO {out_path}", host=self.get_option("remote_addr"))
        with _as_ansible_error():
            limit = parse_size("ansible_sandbox_max_size", self.get_option("max_size"))
        with tempfile.TemporaryFile(dir=os.path.dirname(os.path.abspath(out_path))) as content:
            argv = ["/bin/sh", "-c", _READ, "sh", in_path, str(limit + 1)]
            code, _, words = self._run(argv, None, content.write, limit + 1)
            if code or content.tell() > limit:
                cause = _text(words) if code else "it is larger than ansible_sandbox_max_size"
                raise AnsibleError(f"{quoted(in_path)} cannot be fetched: {cause}.")
            with suppress(FileNotFoundError):
                os.unlink(out_path)  # A link is replaced, never written through.
            content.seek(0)
            with open(out_path, "xb") as file:
                shutil.copyfileobj(content, file, MIB)

    def reset(self) -> None:
        """Do nothing, as nothing stays open between commands."""

    def close(self) -> None:
        self._connected = False

    def _connect(self) -> Connection:
        self._connected = True
        return self

    @cached_property
    def _mark(self) -> str:
        return f"become-{os.urandom(16).hex()}"

    @cached_property
    def _session(self) -> Session:
        return Session(self.get_option)

    def _run(
        self,
        argv: list[str],
        stdin: bytes | None,
        write: Callable[[bytes], object] | None = None,
        limit: int = 0,
        become_user: str | None = None,
    ) -> tuple[int, bytes, bytes]:
        with ending_with_the_controller():  # The runner's watchdog then stops the sandbox.
            with _as_ansible_error(AnsibleConnectionFailure):
                containers = self._session.find()
            with _as_ansible_error():
                user = become_user and self._session.user_to_become(containers.main, become_user)
                self._was_cut_short = True
                result = self._session.run(containers, argv, stdin, write, limit, user)
                self._was_cut_short = False
                return result


@contextmanager
def _as_ansible_error(kind: type[AnsibleError] = AnsibleError) -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise kind(str(error)) from None


def _text(words: bytes) -> str:
    return one_line(words.decode(errors="replace")) or "no reason was given"
