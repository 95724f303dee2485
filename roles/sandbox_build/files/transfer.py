# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller's part of a build: transfer.py plan|pack|forget|unpack, with JSON on stdin.

It uses the modules' own packer and unpacker, so that exclude means the same, and the results are as little trusted.
"""

import glob
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "plugins"))

from module_utils._files.archive import Archive
from module_utils._files.links import drop_escaping_links
from module_utils._files.pack import Exclude, Packer
from module_utils._files.staging import missing_directories
from module_utils._files.unpack import FetchLimits, FetchResult, Unpacker
from module_utils._model.errors import BadInput, SandboxError
from module_utils._text.display import quoted

RESULTS = ("artifacts", "job.log")

Request = dict[str, Any]


def resolved(request: Request, key: str) -> Path:
    if request[key] in (None, ""):
        raise BadInput(f"sandbox_build_{key} is empty.")
    return Path(request["cwd"], os.path.expanduser(os.path.expandvars(str(request[key])))).resolve()


def plan(request: Request) -> None:
    """Changes nothing, and prints what the other commands read."""
    src, dest = resolved(request, "src"), resolved(request, "dest")
    if not src.is_dir():
        raise BadInput(f"sandbox_build_src {quoted(str(src))} is not a directory on the controller.")
    host = str(request["host"])
    folder = dest / (host.replace("/", "%2F") if host.strip(".") else host.replace(".", "%2E"))
    if src == dest or src.is_relative_to(folder):
        raise BadInput("sandbox_build_dest needs a directory of its own: the results would replace or join the source.")
    missing_directories(str(folder))
    exclude = request["exclude"] or []
    exclude = exclude.split(",") if isinstance(exclude, str) else [str(pattern) for pattern in exclude]
    Exclude(exclude)
    # Earlier results are not source.
    exclude += pattern_for(dest, src)
    incoming = folder / f".incoming-{os.urandom(6).hex()}.tar"
    print(json.dumps({"src": str(src), "exclude": exclude, "incoming": str(incoming)}))


def pattern_for(path: Path, src: Path) -> list[str]:
    return [f"/{glob.escape(str(path.relative_to(src)))}"] if path.is_relative_to(src) else []


def pack(planned: Request) -> None:
    fd, name = tempfile.mkstemp(prefix="sandbox-build.", suffix=".tar")
    try:
        with open(fd, "wb") as file:
            packer = Packer(0, 0, Exclude(planned["exclude"] + pattern_for(Path(name).resolve(), Path(planned["src"]))))
            file.writelines(packer.chunks(planned["src"], "", [], contents=True))
    except BaseException:
        os.unlink(name)
        raise
    print(name)


def forget(planned: Request) -> None:
    for old in map(Path(planned["incoming"]).with_name, RESULTS):
        if old.is_dir() and not old.is_symlink():
            shutil.rmtree(old)
        else:
            old.unlink(missing_ok=True)


def unpack(planned: Request) -> None:
    """Into an empty directory, whose entries then move into the host's folder. So no earlier link is followed."""
    incoming = Path(planned["incoming"])
    size, fetched = incoming.stat().st_size, FetchResult()
    with tempfile.TemporaryDirectory(prefix=".incoming-", dir=incoming.parent) as fresh, incoming.open("rb") as file:
        # The host has applied the job's limits. These only keep an archive from growing as it is unpacked.
        Unpacker(fresh, "results", True, [], FetchLimits(size, size // 512), fetched).unpack(
            Archive(file), lambda: None
        )
        drop_escaping_links(fresh, fresh, fetched, lambda: None)
        for name in set(RESULTS) & set(os.listdir(fresh)):
            Path(fresh, name).rename(incoming.with_name(name))
    for refusal in fetched.refused:
        print(f"Left out {refusal.path}: {refusal.reason}.")


if __name__ == "__main__":
    try:
        {"plan": plan, "pack": pack, "forget": forget, "unpack": unpack}[sys.argv[1]](json.load(sys.stdin))
    except (SandboxError, OSError) as error:
        sys.exit(str(error))
