# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the operator decides, and a pipeline's file cannot."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ...module_utils._base.text.display import quoted
from ...module_utils._sandbox.images.names import parse_image_name
from .limits import Unsupported
from .official_images import OFFICIAL_IMAGES

_OFFICIAL = re.compile(r"((index\.)?docker\.io/)?(library/)?(?P<name>[^/]+)")
_IMAGE = re.compile(r"[a-z0-9][A-Za-z0-9_.:/@-]{0,511}")
_IMAGE_ID = re.compile(r"sha256:.*|[0-9a-f]{3,64}(:latest)?")  # An engine would find any local image by such a name.
# What an image is allowed as. One that is official must have come from Docker Hub, and anyone can pull a public one.
TRUSTED, OFFICIAL, PUBLIC, UNTRUSTED = "trusted", "official", "public", "untrusted"
_LARGE_REGISTRIES = """
    docker.io ghcr.io quay.io gcr.io *.gcr.io *.pkg.dev registry.k8s.io public.ecr.aws mcr.microsoft.com nvcr.io cgr.dev
    registry.gitlab.com registry.access.redhat.com registry.fedoraproject.org registry.opensuse.org registry.suse.com
    docker.elastic.co
"""


class Policy(NamedTuple):
    project: str  # The caches of each project have keys of their own.
    default_image: str | None = None
    images: Sequence[str] | None = None  # Patterns. None stands for official images, and public ones in `registries`.
    longest_timeout: float = 3600
    registries: Sequence[str] | None = None  # Patterns of those beside the large ones. None allows no public image.
    has_builds_dir: bool = False  # Whether the checkout is under /builds. A task of sandbox_run cannot put it there.
    has_docker: bool = False  # Whether a job that needs Docker gets an engine of its own.
    has_own_registry: bool = False  # Whether those engines push to a stand-in for the project's registry.

    def standing_of(self, image: str) -> str:
        """Return what the image is allowed as. Raise Unsupported unless a pipeline may name it."""
        if not is_image_name(image):
            raise Unsupported(f"{quoted(image)} is not the name of an image.")
        if image == self.default_image:
            return TRUSTED
        official, registry = _OFFICIAL.fullmatch(image), parse_image_name(image).registry
        names = [official["name"], f"docker.io/library/{official['name']}"] if official else [image]
        names += [f"{name}:latest" for name in names if ":" not in name.rpartition("/")[2]]
        is_official = official and re.split("[:@]", official["name"])[0] in OFFICIAL_IMAGES
        advice = "Add a pattern to sandbox_pipeline_images."
        if _IMAGE_ID.fullmatch(image):
            advice = "It could be taken for an image's id, which no pattern in sandbox_pipeline_images matches."
        elif self.images is not None:
            patterns = {pattern for pattern in self.images if any(_matches(name, pattern) for name in names)}
            if patterns:
                return TRUSTED if is_official or patterns - {"*"} else UNTRUSTED
        elif is_official:
            return OFFICIAL
        elif self.registries is not None:
            if any(fnmatchcase(registry, each) for each in (*_LARGE_REGISTRIES.split(), *self.registries)):
                return PUBLIC
            advice = f"Add {registry} to sandbox_pipeline_allow, or a pattern to sandbox_pipeline_images."
        raise Unsupported(f"The image {quoted(image)} is not allowed. {advice}")


def is_image_name(text: str) -> bool:
    return bool(_IMAGE.fullmatch(text)) and not re.search(r"/[./:]|[/:@]$", text)


def _matches(name: str, pattern: str) -> bool:
    """A pattern with no tag matches every tag. One with no slash, such as python*, does not match a registry's host."""
    untagged = re.sub(r"(:[^/@]+)?(@[^/]+)?$", "", name, count=1)
    may_match = pattern == "*" or "/" in pattern or "/" not in name
    return may_match and (fnmatchcase(name, pattern) or fnmatchcase(untagged, pattern))
