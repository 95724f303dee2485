"""What the tests' jobs with docker have in common."""

import textwrap

# It imports the client's own BusyBox as the image `base`.
IMPORT_BASE = (
    "tar c -C / bin tmp etc/passwd $(find /usr/bin ! -name docker ! -type d | cut -c2-) | docker import - base"
)


def docker_job(lab, image, *scripts, **options):
    """The options of a job whose first step makes the image `base`. Its other steps are these scripts or mappings."""
    steps = [each if isinstance(each, dict) else {"script": textwrap.dedent(each)} for each in scripts]
    return lab.job(IMPORT_BASE, *steps, image=image, docker=True, **options)


def outputs(result):
    return [step["stdout"] for step in result["steps"][1:]]
