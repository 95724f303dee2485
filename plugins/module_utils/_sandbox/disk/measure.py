# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Adds up what a sandbox has on the engine's disk: volumes, layers, logs, and deleted open files."""

from __future__ import annotations

import math
import operator
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from itertools import chain
from typing import NamedTuple

from ..._base import errors, units
from ..._core.engine.engine import Engine
from ..._core.ledger import Ledger
from ..._core.resources.objects import Container
from ..container import lease, meter
from ..container.config import bind_mount, hardened_config, script_spec, volume_mount
from ..container.container_spec import DOCKER, ROOT_USER, Limits
from ..container.inside import run_as_keeper
from ..container.temporary import TemporaryContainer
from .space import LEAST_PER_FILE, Amount

_BLOCK = 512
_FILES_BETWEEN_CHECKS = 256
_LOG_LINE_OVERHEAD = 70  # The engine stores each line of a log with its time and its stream.
_TIME_FOR_A_LOG = _TIME_FOR_A_QUICK_MEASURE = 2.0
_VOLUMES = "/.sandbox-volumes"

# It adds up directories as `_add` does. File names stay out of the arithmetic, since the sandbox chose them.
# One line has the whole answer, as a log that lags could show some lines without the others.
_SCRIPT = f"""
export PATH={lease.KEEPER_PATH} LC_ALL=C
since=$(($(date +%s) - $1)) enough=$2 enough_bytes=$3 enough_files=$4; shift 4
command -v find >/dev/null && device=$(stat -c %d "$1") || exit 1
{{
  {{ find "$@" -xdev -exec stat -c '%b %Z %h' {{}} + >&3; }} 2>&1 | {{
    gap=; while read -r error; do case $error in *'too long'*|*denied) gap=1;; esac; done
    [ -z "$gap" ] || echo gap
  }}
  stat -L -c '%b %Z %h %d %i' /proc/[0-9]*/fd/* 2>/dev/null | while read -r blocks changed links on inode; do
    [ "$links $on" = "0 $device" ] || continue
    case $seen in *" $inode "*) ;; *) seen="$seen $inode "; echo $blocks $changed 1;; esac
  done
}} 3>&1 | {{
  total=0 bytes=0 files=0 complete=1
  while read -r blocks changed links; do
    [ "$blocks" != gap ] || {{ complete=0; continue; }}
    size=$((blocks * {_BLOCK} / (links > 0 ? links : 1)))
    total=$((total + (size > {LEAST_PER_FILE} ? size : {LEAST_PER_FILE})))
    [ "$changed" -lt $since ] || bytes=$((bytes + size)) files=$((files + 1))
    [ $total -le $enough ] && [ $bytes -le $enough_bytes ] && [ $files -le $enough_files ] || break
  done
  echo "measured $total $bytes $files $complete"
}}
"""


class Enough(NamedTuple):
    """Figures above which the verdict is certain, so that a measurement can end early."""

    total: float
    recent: Amount


@dataclass
class Measurement:
    total: int = 0
    recent_bytes: int = 0  # These two count the files that have changed since the given moment.
    recent_files: int = 0
    is_complete: bool = False

    @property
    def recent(self) -> Amount:
        return Amount(self.recent_bytes, self.recent_files)

    def exceeds(self, enough: Enough) -> bool:
        return self.total > enough.total or any(map(operator.gt, self.recent, enough.recent))


class DiskMeter:
    """`containers` are the main container and its helpers. `has_root` means that one may have a capable root."""

    def __init__(self, ledger: Ledger, containers: Sequence[Container], *, has_root: bool) -> None:
        self._ledger = ledger
        self._containers = containers
        self.has_root = has_root
        self._main = containers[0]
        self._volumes = {
            each.name: each.directory
            for container in containers
            for each in container.mounts
            if each.type == "volume" and each.writable
        }
        self._writable = [meter.with_layer(each) for each in containers if not each.read_only]
        self._layers = [each.layer for each in self._writable if each.layer]
        self._etc_files = sorted({path for each in self._writable for path in each.etc_files.values()})
        self.is_on_host = self._engine_root() is not None

    def including(self, container: Container) -> DiskMeter:
        return DiskMeter(self._ledger, [*self._containers, container], has_root=self.has_root)

    def _engine_root(self) -> str | None:
        """Return the prefix under which this process can read all the engine's files, if there is one.

        An engine may have mounts of its own. The parent of a container's first process shares them.
        """
        for pid in meter.process_ids(self._main)[:1] if os.geteuid() == 0 else []:
            with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
                for root in ("", f"/proc/{int(file.read().rpartition(b')')[2].split()[1])}/root"):
                    if all(os.path.isdir(root + directory) for directory in self._volumes.values()):
                        return root
        return None

    def measure(self, engine: Engine, since: float, enough: Enough, is_late: Callable[[], bool]) -> Measurement | None:
        """Return None if the engine failed or the sandbox is stopped."""
        if not self.is_on_host:
            found = self._quick_measure(engine, since, enough) or self._in_container(engine, since, enough)
        elif (root := self._engine_root()) is not None:
            found = self._on_host(root, since, lambda so_far: so_far.exceeds(enough) or is_late())
        else:
            return None
        if found:
            for container in (each for each in self._writable if not each.layer):
                _add_layer_size(found, engine, container)
            found.is_complete |= found.exceeds(enough)
        return found

    def _on_host(self, root: str, since: float, is_enough: Callable[[Measurement], bool]) -> Measurement:
        found, directories = Measurement(), [root + each for each in (*self._volumes.values(), *self._layers)]
        logs = [each.log_file for each in self._containers if each.log_file]
        single_files = _existing([root + each for each in (*logs, *self._etc_files)])
        with suppress(OSError):  # A tree can be too deep to read.
            files = chain(single_files, self._deleted_files(directories), *map(_tree, directories))
            for number, file in enumerate(files, 1):
                _add(found, file, since)
                if number % _FILES_BETWEEN_CHECKS == 0 and is_enough(found):
                    return found
            found.is_complete = True
        return found

    def _deleted_files(self, directories: list[str]) -> Iterator[os.stat_result]:
        roots = [f"/proc/{pid}/root" for each in self._writable for pid in meter.process_ids(each)[:1]]
        # Each container of an inner engine has a root of its own.
        inner = (each for each in self._containers if each.labels.get(self._ledger.keys.role) == DOCKER)
        roots += [f"/proc/{pid}/root" for each in inner for pid in meter.process_ids(each)]
        devices, seen = {each.st_dev for each in _existing(directories + roots)}, set()
        for pid in chain(*map(meter.process_ids, self._containers)):
            for file in _existing(glob(f"/proc/{pid}/fd/*")):
                if not file.st_nlink and file.st_dev in devices and file.st_ino not in seen:
                    seen.add(file.st_ino)
                    yield file

    def _quick_measure(self, engine: Engine, since: float, enough: Enough) -> Measurement | None:
        """Return a measurement if what any user can see in the main container is enough to stop the sandbox.

        While the disk is low this comes first, as a new container takes too long beside a fast writer. A capable
        root could make it hang.
        """
        if min(enough.recent) < math.inf and not self.has_root:
            # A pipeline's checkout is mounted twice, and must count once.
            paths = {each.name: each.path for each in self._main.mounts if each.name in self._volumes}.values()
            with suppress(errors.EngineError):
                phase = engine.next_phase(_TIME_FOR_A_QUICK_MEASURE)
                found = _parsed(run_as_keeper(phase, self._main, _SCRIPT, *_arguments(since, enough), *paths))
                return found if found.exceeds(enough) else None
        return None

    def _in_container(self, engine: Engine, since: float, enough: Enough) -> Measurement | None:
        """Measure from a container that has limits of its own, and may read whatever the sandbox has hidden."""
        main, by_name, on_host = self._main, list(self._volumes), [*self._layers, *self._etc_files]
        if not engine.traits.keeps_owner_of_empty_volume:
            by_name, on_host = [], [*self._volumes.values(), *on_host]
        paths = [f"{_VOLUMES}/{number}" for number in range(len(by_name) + len(on_host))]
        temporary = TemporaryContainer(engine, self._ledger, main, "disk")
        spec = script_spec(main, ROOT_USER, ["/bin/sh", "-c", _SCRIPT, "sh", *_arguments(since, enough), *paths])
        mounts = [
            volume_mount(name, path, temporary.labels, copy_image=False, read_only=True)
            for name, path in zip(by_name, paths)
        ]
        mounts += map(bind_mount, on_host, paths[len(mounts) :])
        # Only in the sandbox's PID namespace are deleted files seen. There a capable root could stop the measurement.
        processes = {} if self.has_root else {"PidMode": f"container:{main.id}"}
        config = hardened_config(
            spec._replace(limits=Limits(512 * units.MIB, main.cpus, 64)),
            temporary.labels,
            mounts,
            CapAdd=["DAC_READ_SEARCH", "SYS_PTRACE"],
            **processes,
        )
        if main.selinux_level:  # With categories of its own, it could not read the sandbox's layer.
            config["HostConfig"]["SecurityOpt"].append(f"label=level:{main.selinux_level}")
        try:
            with temporary:
                code, output = temporary.run_to_the_end(temporary.create(config))
        except (errors.EngineError, errors.RemovalFailed):
            return None
        found = _parsed(output)
        found.is_complete &= code == 0
        for container in self._containers[1 if main.read_only else 0 :]:
            _add_log(found, engine, container, enough)
        return found


def _arguments(since: float, enough: Enough) -> list[str]:
    """Return the first arguments of _SCRIPT. It gets an age and no time, as the engine's clock may differ from ours."""
    return [str(int(min(each, units.LARGEST_SIZE))) for each in (time.time() - since + 1, enough.total, *enough.recent)]


def _parsed(output: str) -> Measurement:
    if figures := re.search(r"^measured (\d+) (\d+) (\d+) ([01])$", output, re.MULTILINE):
        return Measurement(int(figures[1]), int(figures[2]), int(figures[3]), is_complete=figures[4] == "1")
    return Measurement()


def _add(found: Measurement, file: os.stat_result, since: float) -> None:
    """Each name of a file with hard links counts its share. A process cannot set a file's ctime."""
    size = file.st_blocks * _BLOCK // max(file.st_nlink, 1)
    found.total += max(size, LEAST_PER_FILE)
    if file.st_ctime >= since:
        found.recent_bytes += size
        found.recent_files += 1


def _add_layer_size(found: Measurement, engine: Engine, container: Container) -> None:
    """For an engine that does not tell where a layer is. It tells neither the number of files nor their age."""
    try:
        size = engine.layer_size(container.resource)
    except errors.EngineError as error:
        found.is_complete &= error.code == 404  # A step's container goes when the step ends.
    else:
        found.total += size
        found.recent_bytes += size


def _add_log(found: Measurement, engine: Engine, container: Container, enough: Enough) -> None:
    """An engine does not tell a log's size, so the log is read."""

    def count(_stream: int, data: memoryview) -> None:
        size = len(data) + _LOG_LINE_OVERHEAD * bytes(data).count(b"\n")
        found.total += size
        found.recent_bytes += size
        if found.exceeds(enough):
            engine.deadline.expire()

    engine = engine.next_phase(_TIME_FOR_A_LOG)
    try:
        engine.read_log(container.resource, count)
    except errors.EngineError as error:
        found.is_complete &= error.code == 404  # A cut of the network removes the proxy.


def _existing(paths: Sequence[str]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError):
            yield os.stat(path)


def _tree(top: str) -> Iterator[os.stat_result]:
    """The sandbox can change the tree meanwhile. A directory that it has swapped for a link is not read."""
    pending = [(top, each) for each in _existing([top])]  # A step's container can go during a measurement.
    while pending:
        path, expected = pending.pop()
        try:
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            if os.path.samestat(os.fstat(fd), expected):
                with os.scandir(fd) as entries:
                    for entry in entries:
                        try:
                            file = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        if stat.S_ISDIR(file.st_mode):
                            pending.append((f"{path}/{entry.name}", file))
                        yield file
        finally:
            os.close(fd)
