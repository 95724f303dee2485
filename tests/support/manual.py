"""The playbooks that the manual prints. Each needs a name here, and so a test."""

import re

from .machine import ROOT


def _playbooks(page):
    return re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.S)


CORE, README = _playbooks("README.md")
DEPLOY_SECRET, REPORT_AND_KEEP = _playbooks("docs/pipelines.md")
GITLAB, CA_SANDBOX = _playbooks("docs/migrating.md")
(
    RELEASE, PULL_REQUEST, PRIVATE_INDEX, DATABASE, SETUP, WRITABLE_SYSTEM, OTHER_IMAGE, GO_AND_RUST,
    SERVER, TWO_JOBS, KEEP, RETRY, WATCH, MATRIX, ROLE_MATRIX, AWX, INSIDE, DOCKERFILE, ACT, SWEEP,
) = _playbooks("docs/recipes.md")  # fmt: skip
