"""The fake engine's file systems. They hold directories and plain files, and no links."""

import io
import posixpath
import tarfile
import time
from pathlib import PurePosixPath
from typing import NamedTuple


class Node(NamedTuple):
    data: object = None  # A file has bytes, and a directory has None.
    mode: int = 0o755
    uid: int = 0
    gid: int = 0
    mtime: float = 0


class Files:
    """What one container sees. `mounts` maps each mount point to a dict of nodes, by their paths below it."""

    def __init__(self, mounts):
        self._mounts = mounts

    def _place(self, path):
        path = PurePosixPath(posixpath.normpath(path))
        top = max((each for each in self._mounts if path.is_relative_to(each)), key=len)
        return self._mounts[top], str(path.relative_to(top))

    def get(self, path):
        nodes, name = self._place(path)
        return nodes.get(name, Node() if name == "." else None)

    def put(self, path, node):
        nodes, name = self._place(path)
        for parent in PurePosixPath(name).parents:
            nodes.setdefault(str(parent), Node(mtime=time.time()))
        nodes[name] = node

    def walk(self, path):
        """Returns the nodes at and below `path`, by their paths from there. A parent comes before its children."""
        nodes, top = self._place(path)
        below = sorted(name for name in map(PurePosixPath, list(nodes)) if name.is_relative_to(top))
        return {".": self.get(path), **{str(name.relative_to(top)): nodes[str(name)] for name in below}}

    def copy(self, source, target):
        for name, node in self.walk(source).items():
            self.put(f"{target}/{name}", node)

    def unpack(self, path, archive):
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for each in tar:
                assert each.isdir() or each.isfile(), f"the fake cannot hold {each.name}"
                data = tar.extractfile(each).read() if each.isfile() else None
                self.put(posixpath.join(path, each.name), Node(data, each.mode, each.uid, each.gid, each.mtime))

    def pack(self, path):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, node in self.walk(path).items():
                entry = tarfile.TarInfo(posixpath.normpath(posixpath.join(posixpath.basename(path), name)))
                entry.type = tarfile.DIRTYPE if node.data is None else tarfile.REGTYPE
                entry.mode, entry.uid, entry.gid, entry.mtime = node.mode, node.uid, node.gid, int(node.mtime)
                entry.size = len(node.data or b"")
                tar.addfile(entry, io.BytesIO(node.data or b""))
        return archive.getvalue()
