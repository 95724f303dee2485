# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Derives the image that a container runs, with its user and directories added: a read-only root cannot be edited."""

from __future__ import annotations

import hashlib
import io
import json
import posixpath
import re

from ..._base.errors import BadInput, PreconditionFailed, Refused, VerificationFailed
from ..._base.files.archive import Archive
from ..._base.files.pack import small_archive
from ..._base.text import display
from ..._base.workspace import HOME, Entry, parts_below
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.report.outcome import Outcome
from ..._core.resources import objects
from ..._core.resources.labels import OWN_WORKDIR_LABEL, USER_IDS_LABEL, USER_NAME_LABEL
from ..container import lease
from ..container.accounts import GROUP, PASSWD, Account, account, find_entry, read_text
from ..container.container_spec import SCRATCH, ContainerSpec
from ..container.options import KEEPER_PROBE
from ..container.temporary import TemporaryContainer
from . import derived_images

_SERVICE_USER = "65532:65532"  # A service gets this user if its image suggests none. The build cannot signal it.
_NAME = "sandbox"
_RECIPE = 1  # Increase this whenever the same spec must give a different image.


def derived_name(spec: ContainerSpec) -> str:
    """Return the tag. It uses the base's name, not its id, so an update leaves the old image dangling for a prune."""
    recipe = json.dumps([_RECIPE, spec.image, spec.user, spec.writable, spec.home if spec.role is None else "service"])
    return f"{derived_images.REPOSITORY}:{hashlib.sha256(recipe.encode()).hexdigest()[:24]}"


class ImageDeriver:
    """Finds or makes one derived image. It inherits `labels`, so they must hold none of the user's."""

    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        labels: dict[str, str],
        spec: ContainerSpec,
        base: objects.Image,
        *,
        may_hold_keeper: bool,
    ) -> None:
        self._may_hold_keeper = may_hold_keeper
        self._engine = engine
        self._ledger = ledger
        self._labels = labels
        self._spec = spec
        self._base = base
        self._name = derived_name(spec)

    def run(self) -> Outcome[objects.Image]:
        """Return the derived image. A failure is raised, so the outcome has at most a warning."""
        if not (self._spec.read_only or self._spec.writable):  # A writable system is the image as it is.
            return Outcome(self._base)
        if found := derived_images.find_made_from(self._engine, self._name, self._base):
            return Outcome(found)
        if self._spec.writable and self._spec.role is None and self._may_hold_keeper:
            with TemporaryContainer(self._engine, self._ledger, self._labels, "probe") as probe:
                self._require_independent_keeper(probe)
        with TemporaryContainer(self._engine, self._ledger, self._labels, "derive") as temporary:
            return self._derive(temporary)

    def _require_independent_keeper(self, probe: TemporaryContainer) -> None:
        spec, env = self._spec, lease.keeper_env({}, self._base.env)
        keeper = spec._replace(image=self._base.id, command=("/bin/sh", "-c", KEEPER_PROBE), user=lease.KEEPER_USER)
        emptied = self._tmpfs(spec.writable)
        container = probe.create_hardened(keeper._replace(env=env), Tmpfs=emptied, Init=True)
        for path in spec.writable:
            self._directory(container, path)
        code, output = probe.run_to_the_end(container)
        if code or output.strip():
            raise PreconditionFailed(
                f"writable cannot have {', '.join(map(display.quoted, spec.writable))} on this image: the lease keeper "
                "could load code from there. /bin/sh, date and sleep must work without those directories: "
                f"{display.one_line(output)}"
            )

    def _tmpfs(self, paths: list[str]) -> dict[str, str]:
        return dict.fromkeys(paths, "rw" if self._engine.traits.honours_no_copy else "rw,notmpcopyup")

    def _derive(self, temporary: TemporaryContainer) -> Outcome[objects.Image]:
        engine = self._engine
        # Where a tmpfs takes the place of the image's VOLUME, an archive reaches the image's own directory.
        container = temporary.create_for_files(
            self._base.id, self._spec.image_labels, Tmpfs=self._tmpfs(self._base.volumes)
        )
        try:
            owner = account(engine, container, self._spec.user or self._default_user(container))
        except BadInput as error:  # This is no longer bad input, since only the image could show the mistake.
            raise PreconditionFailed(error) from error
        files, name = self._account_files(container, owner)
        labels = derived_images.image_labels(self._ledger.keys, self._base, temporary.labels)
        labels[USER_NAME_LABEL] = name if re.fullmatch(r"[\w.@-]+", name) else str(owner.uid)
        labels[USER_IDS_LABEL] = f"{owner.uid}:{owner.gid}"
        if self._spec.role and self._base.workdir != "/" and self._owner(container, self._base.workdir)[0] == owner.uid:
            labels[OWN_WORKDIR_LABEL] = "1"
        engine.put_archive(container, "/", [small_archive([*self._directories(container, owner), *files])])
        if not find_entry(read_text(engine, container, PASSWD), str(owner.uid)):
            words = "the engine said that the user was added, but it is not there"
            raise VerificationFailed("put-archive", container.name, 200, words)
        outcome = Outcome(self._base)
        try:
            outcome.value = derived_images.commit_image(engine, container, self._name, labels)
        except Refused as refusal:  # A proxy for the engine's API may forbid commits. A plain sandbox needs none.
            if self._spec.writable or self._spec.role:
                raise
            outcome.warnings.append(f"The sandbox's user may have no name, as no image could be made: {refusal}")
        return outcome

    def _default_user(self, container: objects.Resource) -> str:
        """Return a service's default user. An official image starts as root, then changes to the owner of its data."""
        if self._base.user.partition(":")[0] not in ("", "0", "root"):
            return self._base.user
        owners = (self._owner(container, path) for path in (*self._base.volumes, self._base.workdir) if path != "/")
        return next((f"{uid}:{gid}" for uid, gid in owners if uid), _SERVICE_USER)

    def _owner(self, container: objects.Resource, path: str) -> tuple[int, int]:
        """Return a path's uid and gid. Under userns-remap an archive has the host's ids, so root's are subtracted."""
        uid, gid = self._owner_in_archive(container, path)
        root_uid, root_gid = self._owner_in_archive(container, "/.dockerenv") if uid or gid else (0, 0)
        return uid - root_uid, gid - root_gid

    def _owner_in_archive(self, container: objects.Resource, path: str) -> tuple[int, int]:
        def first_entry(stream: io.BufferedReader) -> tuple[int, int]:
            return next(((member.uid, member.gid) for member in Archive(stream)), (0, 0))

        return self._engine.get_archive(container, path, first_entry) if self._engine.stat(container, path) else (0, 0)

    def _account_files(self, container: objects.Resource, owner: Account) -> tuple[list[Entry], str]:
        """Return the account files that need a new entry, and the user's name."""
        passwd, group = (read_text(self._engine, container, path) for path in (PASSWD, GROUP))
        named = with_user(passwd, owner.uid, owner.gid)
        named = with_home(named, owner.uid, self._spec.home) if self._spec.home else named
        texts = [(PASSWD, passwd, named), (GROUP, group, with_group(group, owner.gid))]
        files = [
            Entry(path[1:], 0o644, 0, 0, new.encode(errors="surrogateescape")) for path, old, new in texts if new != old
        ]
        return files, (find_entry(named, str(owner.uid)) or [""])[0]

    def _directories(self, container: objects.Resource, owner: Account) -> list[Entry]:
        """Return the mount points to create. A tmpfs or a new volume takes the mode and owner of its mount point."""
        entries = []
        for path in SCRATCH:
            info = self._engine.stat(container, path)
            if info is None or info.is_dir:
                entries.append(Entry(path[1:], 0o1777, 0, 0))
        data = [posixpath.normpath(path) for path in self._base.volumes] if self._spec.role else []
        for path in dict.fromkeys([*self._spec.writable, *data]):
            info = self._directory(container, path) if path not in data else self._engine.stat(container, path)
            if info and not info.is_dir:
                continue
            entries.append(Entry(path[1:], (info.permissions if info else 0o755) | 0o700, owner.uid, owner.gid))
        return entries

    def _directory(self, container: objects.Resource, path: str) -> objects.PathInfo | None:
        """Stat a writable path, or return None if it is missing. Refuse a link, which could put a volume anywhere."""
        here, info = "/", None
        for part in parts_below(path, "/"):
            here = posixpath.join(here, part)
            info = self._engine.stat(container, here)
            if info is None:
                break
            if not info.is_dir:
                kind = "a file" if info.link_target is None else "a link: name the directory that it leads to"
                raise PreconditionFailed(
                    f"writable cannot have {display.quoted(path)}. In the image, {display.quoted(here)} is {kind}."
                )
        return info


def with_user(passwd: str, uid: int, gid: int) -> str:
    return _with_entry(passwd, uid, f"{gid}::{HOME}:/bin/sh")


def with_home(passwd: str, uid: int, home: str) -> str:
    """Give each entry of the uid that home. Java and ssh take it from there, and not from HOME."""
    return re.sub(rf"(?m)^([^:\n]*:[^:\n]*:{uid}:[^:\n]*:[^:\n]*:)[^:\n]*", lambda entry: entry[1] + home, passwd)


def with_group(group: str, gid: int) -> str:
    return _with_entry(group, gid, "")


def _with_entry(text: str, number: int, rest: str) -> str:
    if find_entry(text, str(number)):
        return text
    name = _NAME if number else "root"
    name = f"{name}{number}" if find_entry(text, name) else name
    return "".join(f"{line}\n" for line in [*text.splitlines(), f"{name}:x:{number}:{rest}"])
