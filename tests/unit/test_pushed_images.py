"""What a hostile job may have put in its registry, as the host reads it."""

import gzip
import hashlib
import io
import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.buildhost.sandbox.plugins.module_utils._ansible.worker.registry_archives import (
    RegistryArchives,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._base.errors import PreconditionFailed, SandboxError
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.resources.objects import Resource
from ansible_collections.buildhost.sandbox.plugins.module_utils._sandbox.images.manifest import read_image
from tests.support.images import tar_of

LAYER = tar_of(("a", b"x" * 5000), ("b", b""))
OURS = {"os": "linux", "architecture": "amd64"}
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["digest", "platform", "a"]), inner),
    max_leaves=5,
)


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Blobs(dict):
    def add(self, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self[digest_of(data)] = data
        return {"digest": digest_of(data)}

    def size_of(self, digest):
        return len(self[digest]) if digest in self else None

    def chunks(self, digest):
        return iter([self[digest]])

    def image(self, layers=(LAYER,), config=(), manifest=(), pack=gzip.compress):
        whole = {**OURS, "rootfs": {"diff_ids": list(map(digest_of, layers))}, **dict(config)}
        return self.add(
            {"config": self.add(whole), "layers": [self.add(pack(each)) for each in layers], **dict(manifest)}
        )

    def verified(self, descriptor, check=lambda _: None):
        image = read_image(self, descriptor["digest"], "2027-01-01T00:00:00Z")
        image.verify_layers(check)
        return image


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_the_archive_has_our_name_and_labels_and_only_what_a_container_needs(pack):
    blobs = Blobs()
    settings = {"Env": ["A=1"], "Labels": {"buildhost.sandbox": "1"}, "Healthcheck": {"Test": ["CMD", "x"]}}
    image = blobs.verified(blobs.image([LAYER, bytes(1024), LAYER], {"config": settings, "parent": "x"}, pack=pack))
    with tarfile.open(fileobj=io.BytesIO(b"".join(image.archive("ours:1", {"a": "b"})))) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))
        layers = [archive.extractfile(each).read() for each in manifest["Layers"]]
    assert (manifest["RepoTags"], list(map(digest_of, layers))) == (["ours:1"], image.layers)
    assert (config["config"], "parent" in config) == ({"Env": ["A=1"], "Labels": {"a": "b"}}, False)


def test_an_index_gives_the_variant_for_this_host():
    blobs = Blobs()
    variants = [{**blobs.add({}), "platform": {"os": "unknown"}}, {**blobs.image(), "platform": OURS}]
    assert len(blobs.verified(blobs.add({"manifests": variants})).layers) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"config": {"rootfs": {"diff_ids": [digest_of(b"a private image's layer")]}}}, "not the one that its config"),
        ({"config": {"architecture": "s390x"}}, "not for linux/"),
        ({"manifest": {"layers": [{"digest": digest_of(b"absent")}]}}, "lacks a layer"),
        ({"pack": lambda data: gzip.compress(data)[:-20]}, "is not a tar"),
        ({"layers": [LAYER + LAYER]}, "is not a tar"),
        ({"layers": [bytes(1024) + LAYER]}, "is not a tar"),
    ],
)
def test_an_image_that_is_not_what_it_says_is_refused(changes, words):
    blobs = Blobs()
    with pytest.raises(PreconditionFailed, match=words):
        blobs.verified(blobs.image(**changes))


def test_a_layers_size_is_told_before_it_is_read():
    header, told = tarfile.TarInfo("huge"), []
    header.size = 2**40
    blobs = Blobs()
    with pytest.raises(PreconditionFailed):
        blobs.verified(blobs.image([header.tobuf(tarfile.GNU_FORMAT)]), told.append)
    assert max(told).bytes > 2**40


@given(
    st.sampled_from(["config", "layers", "manifests", "rootfs", "os"]), JSON, st.sampled_from(["config", "manifest"])
)
def test_any_document_gives_an_image_or_a_refusal(key, value, document):
    blobs = Blobs()
    try:
        image = blobs.verified(blobs.image(**{document: {key: value}}))
    except PreconditionFailed:
        return
    assert image.config["rootfs"]["diff_ids"] == [digest_of(LAYER)]


class StoppedJob:
    """Answers as an engine does for a registry's storage with these files."""

    def __init__(self, links, blobs):
        self.links, self.blobs = links, blobs

    def stat(self, container, path):
        return True

    def get_archive(self, container, path, read):
        links = ((f"repositories/{name}", digest.encode()) for name, digest in self.links.items())
        entries = links if path.endswith("repositories") else [("data", self.blobs[f"sha256:{path.split('/')[-2]}"])]
        return read(io.BufferedReader(io.BytesIO(tar_of(*entries))))


def pack(path, links, blobs, earlier=(), most=2**20):
    with open(path, "wb") as file:
        sidecar = Resource("container", "id", "sidecar", {})
        pushed = RegistryArchives(earlier).pack_new(StoppedJob(links, blobs), sidecar, file, most)
    with tarfile.open(path) as archive:
        return pushed, [each.name for each in archive if each.isreg()]


def test_only_what_is_new_is_passed_on(tmp_path):
    blobs = Blobs()
    digest = blobs.add(b"a manifest")["digest"]
    first = {"a/b/_manifests/tags/v1/current/link": digest}
    assert pack(tmp_path / "1", first, blobs)[0] == {"a/b:v1": digest}
    pushed, files = pack(tmp_path / "2", {**first, "a/b/_manifests/tags/v2/current/link": digest}, {}, [tmp_path / "1"])
    assert (pushed, len(files)) == ({"a/b:v2": digest}, 1)


@given(st.lists(st.sampled_from(["..", ".", "", "a", "_manifests", "tags", "current", "link", "ü", "A"]), max_size=4))
def test_no_name_leads_out_of_the_registrys_storage(tmp_path_factory, parts):
    blobs, repository = Blobs(), "/".join(parts)
    links = {f"{repository}/_manifests/tags/v1/current/link": blobs.add(b"x")["digest"]}
    pushed, files = pack(tmp_path_factory.getbasetemp() / "links.images", links, blobs)
    is_plain = bool(parts) and set(parts) <= {"a", "tags", "current", "link"}
    assert (list(pushed), len(files)) == (([f"{repository}:v1"], 2) if is_plain else ([], 0))


def test_more_than_the_limit_is_refused(tmp_path):
    blobs = Blobs()
    with pytest.raises(SandboxError, match="max_size"):
        pack(tmp_path / "1", {"a/_manifests/tags/v1/current/link": blobs.add(bytes(5000))["digest"]}, blobs, most=4000)
