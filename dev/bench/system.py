"""What a prepared image, a writable system and a step in another image cost."""

from functools import partial

from tests.support import images
from tests.support.controller import task
from tests.support.helper_images import import_helper

from .rig import Rig, Timing, check, compare, shell

_STEPS = 10


def _job(rig: Rig, script: str, printed: str, **settings: object) -> Timing:
    timing = rig.play([task("run", **rig.lab.job(script, **settings))])
    check(rig.results[0]["steps"][0]["stdout"] == printed and not rig.lab.left(), "the step and the teardown")
    return timing


def reused_setup(rig: Rig) -> None:
    """The ready-made image is a commit of the same script."""
    lab, script = rig.lab, "echo 'echo prepared' >/bin/tool; chmod 755 /bin/tool"
    maker = lab.container("maker", {}, command=["sh", "-ec", script])
    check(lab.client.wait(maker)["StatusCode"] == 0, "the ready-made image")
    lab.client.commit(maker, "ready-made", "local")
    lab.clear()
    lab.ok("run", **lab.job("tool", setup=script))

    def ours() -> Timing:
        timing = _job(rig, "tool", "prepared", setup=script)
        check(rig.results[0]["setup"]["reused"], "reusing the setup")
        return timing

    compare(
        "a job whose setup is reused", ours, partial(_job, rig, "tool", "prepared", image="ready-made:local"), 1.1, 11
    )


def writable(rig: Rig) -> None:
    run = partial(_job, rig, "if touch /bin/new; then echo writable; else echo read-only; fi")
    compare(
        "a job with read_only: false", partial(run, "writable", read_only=False), partial(run, "read-only"), 1.15, 11
    )


def untrusted(rig: Rig) -> None:
    """A pipeline's job has a writable system, and so a keeper's container, with and without trust."""
    import_helper(rig.lab.client, "proxy")
    for read_only in (True, False):
        run = partial(_job, rig, "echo done", "done", read_only=read_only)
        compare(f"trust_image: false, read_only: {read_only}", partial(run, trust_image=False), run, 1.15, 11)


def image_step(rig: Rig) -> None:
    """Each side is what ten containers add to a task that has none, so their creation and removal count."""
    lab = rig.lab
    other = images.import_busybox(lab.client, "other", "ENV ORIGIN=other")
    scripts = [f"echo $ORIGIN-{number}" for number in range(_STEPS)]
    printed = [f"other-{number}" for number in range(_STEPS)]

    def added(base: Timing, more: Timing) -> Timing:
        check(not lab.left() and not lab.client.containers(all=True), "the teardown")
        return Timing((more.whole - base.whole) / _STEPS, (more.tasks - base.tasks) / _STEPS)

    def ours() -> Timing:
        base = rig.play([task("run", **lab.job("true"))])
        more = rig.play([task("run", **lab.job("true", *({"shell": each, "image": other} for each in scripts)))])
        check([step["stdout"] for step in rig.results[0]["steps"][1:]] == printed, "the steps")
        return added(base, more)

    def peer() -> Timing:
        base = rig.play([shell("true")])
        more = rig.play(
            [shell(" && ".join(f"docker run --rm --network none {other} sh -c '{each}'" for each in scripts))]
        )
        check(rig.results[0]["stdout"].split() == printed, "the steps")
        return added(base, more)

    compare("a step in another image, beside docker run", ours, peer, 1.5, 7)
