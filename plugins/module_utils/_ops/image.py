# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gets the image that a sandbox is to be made from."""

from __future__ import annotations

from .._runner.engine import Engine
from .._values.blueprint import Blueprint
from .._values.errors import Unfit, Untrue
from .._values.objects import Image
from .._values.report import Report
from .._values.text import quoted
from .._values.workspace import WORK, is_under


def present_image(engine: Engine, plan: Blueprint) -> Image | None:
    """The image as it is on the host. None if it is yet to be pulled."""
    image = engine.image(plan.image)
    if image is None and plan.pull == "never":
        raise Unfit(f"The image {plan.image} is not on this host, and pull is never.")
    for path in image.volumes if image else []:
        if is_under(path, WORK) and path.rstrip("/") != WORK:
            raise Unfit(
                f"The image {plan.image} cannot hold a sandbox: its VOLUME {quoted(path)} would hide the workspace."
            )
    return image


def obtain_image(engine: Engine, plan: Blueprint, report: Report) -> Image:
    before = present_image(engine, plan)
    if before and plan.pull != "always":
        return before
    engine.pull(plan.image)
    report.changed |= before is None
    after = present_image(engine, plan)
    if after is None:
        raise Untrue("pull-image", plan.image, 200, "the engine said that it was pulled, but does not have it")
    report.changed |= after != before
    return after
