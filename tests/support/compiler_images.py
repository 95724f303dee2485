"""The Go and Rust compilers from conda-forge, in images laid out like the official golang and rust ones."""

import os
import shutil
import tempfile
from pathlib import Path

from . import debian_mirror, workload_images
from .host_images import digest
from .images import import_archive
from .machine import Missing, cached, sh

# Their dependencies are left out. Those are a C compiler, which the rust image has from Debian.
_PACKAGES = ["go=1.26", "go-nocgo=1.26", "rust=1.96", "rust-std-x86_64-unknown-linux-gnu=1.96"]

# Its arguments are Debian's archive and the toolchain's. An import is slow, so it drops what no test runs.
_RECIPE = r"""
set -e
for image in golang rust; do
    mkdir $image
    tar --extract --file "$1" --directory $image
done

mv conda/go golang/usr/local/go
install -d -m 1777 golang/go golang/go/bin golang/go/src
(
    cd golang/usr/local/go
    rm -r api doc misc test bin/gofmt src/cmd src/crypto src/net src/vendor
    find pkg/tool -type f ! -name asm ! -name compile ! -name link -delete
    find src \( -name testdata -o -name '*_test.go' \) -prune -exec rm -r {} +
)

# Links take the place of rustup's proxies.
toolchain=/usr/local/rustup/toolchains/stable
mkdir -p rust$toolchain/bin rust/usr/local/cargo/bin
mv conda/bin/cargo conda/bin/rustc rust$toolchain/bin
mv conda/lib rust$toolchain
ln -s $toolchain/bin/cargo $toolchain/bin/rustc rust/usr/local/cargo/bin
(
    cd rust$toolchain/lib/rustlib/x86_64-unknown-linux-gnu
    rm lib/librustc-*_rt.* lib/libstd-*.so lib/libtest-* lib/libproc_macro-*
    ln -sf ../../../$(basename lib/libLLVM.so.*) lib
    find bin -type f ! -name rust-lld ! -name ld.lld ! -name rust-objcopy -delete
)
chmod -R a+w rust/usr/local/cargo rust/usr/local/rustup
tar --extract --file "$2" --directory rust --wildcards --exclude=cc1 --exclude=include \
    ./usr/bin/cc ./usr/bin/gcc './usr/bin/*gcc-12' ./usr/lib/gcc './usr/lib/*-gnu/*crt*.o' \
    './usr/lib/*-gnu/lib[cm].so' './usr/lib/*-gnu/libc_nonshared.a' './usr/lib/*-gnu/libdl.a' \
    './usr/lib/*-gnu/libpthread.a' './usr/lib/*-gnu/librt.a' './usr/lib/*-gnu/libutil.a'
"""

_CHANGES = {
    "golang": [
        f"ENV PATH=/go/bin:/usr/local/go/bin:{debian_mirror.PATH}",
        "ENV GOPATH=/go GOTOOLCHAIN=local",
        "WORKDIR /go",
    ],
    "rust": [
        f"ENV PATH=/usr/local/cargo/bin:{debian_mirror.PATH}",
        "ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup",
    ],
}


def archives():
    """A directory with NAME.tar for each image, made once and kept in the cache."""
    with cached(f"compilers-{digest(_RECIPE + ' '.join(_PACKAGES))}") as place:
        if not place.exists():
            if not shutil.which("micromamba"):
                raise Missing("Go and Rust come from conda-forge: put micromamba on the PATH.")
            bases = debian_mirror.files() / "image.tar", workload_images.archives() / "toolchain.tar"
            print("Making the images of Go and Rust, from conda-forge with micromamba.", flush=True)
            part = place.with_suffix(".part")
            part.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="sbx-") as work:
                _install(Path(work))
                sh("sh", "-c", _RECIPE, "sh", *bases, cwd=work)
                for name in _CHANGES:
                    sh("tar", "--create", "--file", part / f"{name}.tar", "--directory", Path(work, name), ".")
            part.rename(place)
    return place


def _install(work):
    """The downloads go to `work` too, since the recipe changes files that are hard links to them."""
    create = "create", "--yes", "--prefix", work / "conda", "--no-deps", "--override-channels", "-c", "conda-forge"
    sh("micromamba", *create, *_PACKAGES, env={**os.environ, "CONDA_PKGS_DIRS": str(work / "downloads")})


def import_compiler(client, name, *changes):
    """`name` is golang or rust, and `changes` are further Dockerfile lines. Returns the image's full name."""
    with open(archives() / f"{name}.tar", "rb") as archive:
        return import_archive(client, f"sandbox-test-{name}", archive, [*_CHANGES[name], *changes])
