# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Derives the image that a sandbox really runs, once for each image and user. A read-only root cannot be edited."""

from __future__ import annotations

import io
import posixpath
import re

from ..._engine.container_config import hardened_config, never_started_config
from ..._engine.engine import Engine
from ..._files.archive import Archive
from ..._files.pack import Entry, small_archive
from ..._model import accounts, lease
from ..._model.derived import derived_name
from ..._model.errors import BadInput, PreconditionFailed, Refused, VerificationFailed
from ..._model.labels import BASE_IMAGE_LABEL, OWN_WORKDIR_LABEL, USER_IDS_LABEL, USER_NAME_LABEL, LabelKeys
from ..._model.outcome import Outcome
from ..._model.resources import Image, PathInfo, Resource
from ..._model.spec import ContainerSpec
from ..._model.workspace import parts_below
from ..._model.writable import KEEPER_PROBE, SCRATCH
from ..._text.display import one_line, quoted
from ..common.users import Account, account, read_text
from ..helper.temporary import TemporaryHelper

_SERVICE_USER = "65532:65532"  # For an image that gives no hint. The build cannot signal it.


class Derivation:
    """`labels` are for the helpers. The image inherits them, so they must be the collection's own."""

    def __init__(
        self, engine: Engine, keys: LabelKeys, labels: dict[str, str], spec: ContainerSpec, base: Image
    ) -> None:
        self._engine = engine
        self._keys = keys
        self._labels = labels
        self._spec = spec
        self._base = base
        self._name = derived_name(spec)
        self._outcome = Outcome(base, verified=True)

    def run(self) -> Outcome[Image]:
        outcome = self._outcome
        if self._adopt():
            return outcome
        if self._spec.writable and self._spec.role is None:
            probe = TemporaryHelper(self._engine, self._keys, self._labels, "probe")
            outcome.include(probe.during(lambda: self._require_independent_keeper(probe)))
        if not outcome.failed:
            helper = TemporaryHelper(self._engine, self._keys, self._labels, "derive")
            outcome.include(helper.during(lambda: self._derive(helper)))
        return outcome

    def _adopt(self) -> bool:
        found = self._engine.image(self._name)
        if found and found.labels.get(BASE_IMAGE_LABEL) == self._base.id:
            self._outcome.value = found
            return True
        return False

    def _require_independent_keeper(self, probe: TemporaryHelper) -> None:
        spec, env = self._spec, lease.keeper_env({}, self._base.env)
        keeper = spec._replace(image=self._base.id, command=("/bin/sh", "-c", KEEPER_PROBE), user=lease.KEEPER_USER)
        emptied = self._tmpfs(spec.writable)
        container = probe.create(hardened_config(keeper._replace(env=env), probe.labels, [], Tmpfs=emptied, Init=True))
        for path in spec.writable:
            self._directory(container, path)
        code, output = probe.run_to_the_end(container)
        if code or output.strip():
            raise PreconditionFailed(
                f"writable cannot have {', '.join(map(quoted, spec.writable))} on this image: the lease keeper "
                "could load code from there. /bin/sh, date and sleep must work without those directories: "
                f"{one_line(output)}"
            )

    def _tmpfs(self, paths: list[str]) -> dict[str, str]:
        return dict.fromkeys(paths, "rw" if self._engine.traits.honours_no_copy else "rw,notmpcopyup")

    def _derive(self, helper: TemporaryHelper) -> None:
        engine = self._engine
        # Where a tmpfs takes the place of the image's VOLUME, an archive reaches the image's own directory.
        container = helper.create(
            never_started_config(self._base.id, helper.labels, Tmpfs=self._tmpfs(self._base.volumes))
        )
        try:
            owner = account(engine, container, self._spec.user or self._default_user(container))
        except BadInput as error:  # It took a look at the image to tell.
            raise PreconditionFailed(error) from error
        files, name = self._account_files(container, owner)
        labels = {**dict.fromkeys(helper.labels, ""), self._keys.derived: "1", BASE_IMAGE_LABEL: self._base.id}
        labels[USER_NAME_LABEL] = name if re.fullmatch(r"[\w.@-]+", name) else str(owner.uid)
        labels[USER_IDS_LABEL] = f"{owner.uid}:{owner.gid}"
        if self._spec.role and self._base.workdir != "/" and self._owner(container, self._base.workdir)[0] == owner.uid:
            labels[OWN_WORKDIR_LABEL] = "1"
        engine.put_archive(container, "/", [small_archive([*self._directories(container, owner), *files])])
        if not accounts.find_entry(read_text(engine, container, accounts.PASSWD), str(owner.uid)):
            words = "the engine said that the user was added, but it is not there"
            raise VerificationFailed("put-archive", container.name, 200, words)
        try:
            engine.commit(container, self._name, labels)
        except Refused as refusal:  # Something in front of the engine may forbid it. A plain sandbox can do without.
            if self._spec.writable or self._spec.role:
                raise
            self._outcome.warnings.append(f"The sandbox's user may have no name, as no image could be made: {refusal}")
            return
        if not self._adopt():
            raise VerificationFailed(
                "create-image", self._name, 201, "the engine said that it was made, but does not have it"
            )

    def _default_user(self, container: Resource) -> str:
        """Of a service. An official image starts as root, and then changes to the owner of its data."""
        if self._base.user.partition(":")[0] not in ("", "0", "root"):
            return self._base.user
        owners = (self._owner(container, path) for path in (*self._base.volumes, self._base.workdir) if path != "/")
        return next((f"{uid}:{gid}" for uid, gid in owners if uid), _SERVICE_USER)

    def _owner(self, container: Resource, path: str) -> tuple[int, int]:
        """Under userns-remap an archive has the host's ids. A file that Docker makes for root tells the offset."""
        uid, gid = self._owner_in_archive(container, path)
        root_uid, root_gid = self._owner_in_archive(container, "/.dockerenv") if uid or gid else (0, 0)
        return uid - root_uid, gid - root_gid

    def _owner_in_archive(self, container: Resource, path: str) -> tuple[int, int]:
        def first_entry(stream: io.BufferedReader) -> tuple[int, int]:
            return next(((member.uid, member.gid) for member in Archive(stream)), (0, 0))

        return self._engine.get_archive(container, path, first_entry) if self._engine.stat(container, path) else (0, 0)

    def _account_files(self, container: Resource, owner: Account) -> tuple[list[Entry], str]:
        """Those that have to change, and the user's name."""
        passwd, group = (read_text(self._engine, container, path) for path in (accounts.PASSWD, accounts.GROUP))
        named = accounts.with_user(passwd, owner.uid, owner.gid)
        texts = [(accounts.PASSWD, passwd, named), (accounts.GROUP, group, accounts.with_group(group, owner.gid))]
        files = [
            Entry(path[1:], 0o644, 0, 0, new.encode(errors="surrogateescape")) for path, old, new in texts if new != old
        ]
        return files, (accounts.find_entry(named, str(owner.uid)) or [""])[0]

    def _directories(self, container: Resource, owner: Account) -> list[Entry]:
        """A tmpfs and a new volume take the mode and the owner of the directory that they cover."""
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

    def _directory(self, container: Resource, path: str) -> PathInfo | None:
        """None if it is yet to be made. Through a link, a volume could land on any directory."""
        here, info = "/", None
        for part in parts_below(path, "/"):
            here = posixpath.join(here, part)
            info = self._engine.stat(container, here)
            if info is None:
                break
            if not info.is_dir:
                kind = "a file" if info.link_target is None else "a link: name the directory that it leads to"
                raise PreconditionFailed(
                    f"writable cannot have {quoted(path)}. In the image, {quoted(here)} is {kind}."
                )
        return info
