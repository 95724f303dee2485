"""An engine whose data directory is a small file system of its own, which the tests fill."""

import errno
import os
from contextlib import contextmanager

import pytest

from tests.support import engines, images
from tests.support.lab import Lab
from tests.support.machine import sh
from tests.support.trees import contents

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("full disk")]


class SmallDocker(engines.Docker):
    def start(self):
        if not self._daemon:
            (self.directory / "data").mkdir()
            sh("truncate", "--size=200M", self.directory / "disk")
            sh("mkfs.ext4", "-q", "-m0", self.directory / "disk")
            sh(*self.inside("mount", "-o", "loop", self.directory / "disk", self.directory / "data"))
        super().start()

    @contextmanager
    def full(self):
        filler = f"/proc/{self.pid}/root{self.directory}/data/filler"
        with open(filler, "wb", buffering=0) as file:
            for size in (1 << 20, 1024):
                with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):  # noqa: PT012
                    while True:
                        file.write(bytes(size))
                        os.fsync(file.fileno()) if size == 1024 else None
        try:
            yield
        finally:
            os.unlink(filler)


@pytest.fixture(scope="module")
def small_engine():
    with SmallDocker() as engine, engine.client() as client:
        yield engine, images.import_busybox(client, "sandbox-test-small")


@pytest.fixture
def lab(small_engine):
    return Lab(*small_engine)


def test_an_exec_on_a_full_disk_is_the_engines_failure(lab):
    lab.create()
    with lab.engine.before_runc("") as runtime:
        lab.create(recreate=True, **runtime)
    with lab.engine.before_runc('echo "write /run/state: no space left on device" >&2; exit 1'), lab.engine.full():
        result = lab.fails("exec", name="box", command="true")
    assert (result["rc"], result["failure_count"], result["stdout"]) == (None, 1, ""), result["msg"]


def test_a_stopped_sandbox_gives_up_its_files_on_a_full_disk(lab, tmp_path):
    (container,) = lab.create()["sandbox"]["containers"]
    lab.sh("echo -n saved >f")
    lab.client.stop(container["id"], timeout=0)
    with lab.engine.full():
        lab.ok("fetch", name="box", src="f", dest=f"{tmp_path}/")
    assert contents(tmp_path) == {"f": "saved"}


def test_the_message_says_how_to_free_a_name_that_an_unlabelled_workspace_blocks(lab):
    with lab.engine.full():
        lab.fails("create", "no space left", name="box", image=lab.image)
    volume = f"{lab.prefix}_box_workspace"
    # Docker makes the directory before it records the labels, and adopts what it finds there at its next start.
    os.makedirs(f"/proc/{lab.engine.pid}/root{lab.engine.directory}/data/volumes/{volume}/_data", exist_ok=True)
    lab.engine.end(15)
    lab.engine.start()
    lab.fails("create", f"docker volume rm {volume}", name="box", image=lab.image)
    lab.client.remove_volume(volume)
    lab.create()
