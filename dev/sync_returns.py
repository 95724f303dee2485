"""Writes the return keys that modules share, from dev/returns.yml, into the end of each module's page.

Ansible's doc fragments cannot hold return keys in the versions that are supported. `--check` only compares.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MARK = "  # The rest is written by dev/sync_returns.py. Edit dev/returns.yml instead.\n"


def main(check: bool) -> None:
    _, *sections = (ROOT / "dev/returns.yml").read_text().split("\n# For: ")
    for page in sorted(ROOT.glob("plugins/modules/*.yml")):
        before = page.read_text()
        after = before.partition(MARK)[0] + MARK
        for section in sections:
            modules, _, keys = section.partition("\n")
            if modules == "all" or page.stem in modules.split():
                after += "".join(f"  {line}\n" for line in keys.splitlines())
        if after != before and check:
            sys.exit(f"{page.name} is out of date: run python dev/sync_returns.py")
        if after != before:
            page.write_text(after)


main("--check" in sys.argv)
