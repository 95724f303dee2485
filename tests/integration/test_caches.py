"""A cache is whole or absent, and only a job that saves can change it."""

import os
import threading

import pytest

from tests.support import proxy as faults
from tests.support.controller import task
from tests.support.trees import plant

READ = "cat c/a c/sub/b 2>/dev/null | xargs"


def entry(**more):
    return [{"key": "deps ü/1", "paths": ["c"], **more}]


def saving(lab, text, **more):
    return lab.job(f"mkdir -p c/sub; echo {text} | tee c/a >c/sub/b", cache=entry(save=True), **more)


def read(lab):
    result = lab.ok("run", **lab.job(READ, cache=entry()), **lab.engine.options)
    assert result["warnings"] == []
    return result["steps"][0]["stdout"]


def test_a_job_gets_links_modes_and_times_as_they_were_saved(lab, debian):
    make = "mkdir -p c/ro ~/.d; echo 1 >c/ro/f; ln c/ro/f c/hard; ln -s /nowhere c/soft; chmod 555 c/ro; touch ~/.d/g"
    show = "find c ~/.d -printf '%p %M %u %n %T@ %l\\n' | sort"
    cache = {"key": 42, "paths": ["c/", "c/ro", "~/.d", "absent"]}
    first = lab.ok("run", **lab.job(make, show, image=debian, cache=[{**cache, "save": "yes"}]))
    second = lab.ok("run", **lab.job(show, "ls -A ~", image=debian, cache=[cache]))
    assert [step["stdout"] for step in second["steps"]] == [first["steps"][1]["stdout"], ".d"]
    assert first["cache"] + second["cache"] == [
        {"key": "42", "restored_from": None, "saved": True},
        {"key": "42", "restored_from": "42", "saved": False},
    ]
    assert ["leaves out '/work/repo/absent'" in each for each in first["warnings"]] == [True]


def test_only_a_green_job_that_saves_changes_a_cache(lab, tmp_path):
    lab.ok("run", **saving(lab, "good"))
    stored = lab.left()
    poison = "echo bad | tee c/a c/sub/b; ! ls /.sandbox-cache/files"
    untrusted = lab.ok("run", **lab.job(poison, cache=entry(key="pr", fallback_keys=["none", "deps ü/1"])))
    lab.fails("run", **lab.job(poison, "false", cache=entry(save=True)))
    lab.fails("run", "missing", **saving(lab, "bad", artifacts=["absent"], dest=str(tmp_path)))
    (warning,) = lab.ok("run", **lab.job("seq 99999 >c/a", cache=entry(save=True, max_size="100k")))["warnings"]
    assert untrusted["cache"][0]["restored_from"] == "deps ü/1"
    assert "larger than max_size" in warning
    assert (read(lab), lab.left()) == ("good good", stored)


def test_caches_are_replaced_listed_and_pruned_apart_from_sandboxes(lab):
    for text in ("old", "new"):
        lab.ok("run", **saving(lab, text))
    assert (read(lab), len(lab.left()), lab.ok("prune")["changed"]) == ("new new", 2, False)
    lab.sandbox(start=False)
    (cache,) = lab.ok("info")["caches"]
    assert (cache["key"], lab.ok("prune", caches=True, older_than="1h")["changed"]) == ("deps ü/1", False)
    assert len(lab.ok("prune", caches=True, check_mode=True)["removed"]) == 2
    assert sorted(lab.ok("prune", caches=True)["removed"], key=str) == sorted(cache["volumes"], key=str)
    assert lab.left() == ["box", "box-vol"]


def test_a_cache_in_the_documented_format_is_restored_and_one_without_its_seal_is_not(lab):
    def store(generation, text, parts):
        for part in parts:
            fields = {"": "1", ".key": "deps ü/1", ".generation": generation, ".part": part}
            labels = {f"{lab.prefix}.cache{key}": value for key, value in fields.items()}
            lab.volume(f"{generation}-{part}", {**labels, f"{lab.prefix}.cache.saved": "2026-01-01T00:00:00Z"})
        fill = f"mkdir -p /work/files/repo/c; echo {text} >/work/files/repo/c/a; touch /work/files/whole"
        filler = lab.container("filler", {}, volume=lab.full(f"{generation}-data"), command=["sh", "-c", fill])
        lab.client.wait(filler)
        lab.client.remove_container(filler)

    store("1", "sealed", ["data", "seal"])
    store("2", "unsealed", ["data"])
    assert read(lab) == "sealed"
    assert len(lab.ok("prune", caches=True, older_than="1d")["removed"]) == 3


def test_a_job_whose_restore_helper_arrives_late_is_not_ok_without_its_steps(lab, proxy):
    lab.ok("run", **saving(lab, "good"))
    late, created, arrived = [], [], threading.Event()

    def lose_the_reply(exchange):
        late.append((exchange, exchange.swallow_body()))
        exchange.client.sendall(b"no reply at all\r\n\r\n")
        assert arrived.wait(60)

    def let_it_arrive_just_after_a_listing(exchange):
        reply = []
        exchange.forward(reply.append)
        if late and not arrived.is_set():
            create, body = late[0]
            create.forward(created.append, body=body)
            arrived.set()
        exchange.client.sendall(b"".join(reply))

    proxy.on("POST /containers/create.*_cache", lose_the_reply)
    proxy.on("GET /containers/json", let_it_arrive_just_after_a_listing)
    result = lab.run("run", **lab.job("true", cache=entry()))
    assert b" 201 " in created[0]
    assert result["failed"] or len(result["steps"]) == 1


@pytest.fixture(params=["image", pytest.param("debian", marks=pytest.mark.root)])
def any_image(request):
    """An image with BusyBox's programs, and one with GNU's."""
    return request.getfixturevalue(request.param)


def store(lab, key, paths, script, **more):
    result = lab.ok("run", **lab.job(script, cache=[{"key": key, "paths": paths, "save": True}], **more))
    assert result["cache"][0]["saved"], result["warnings"]


def on_copier(proxy, call, fault):
    """Puts the fault at this call to the next cache helper only. Returns a list that holds the call once it is met."""
    met = []

    def intercept(exchange):
        is_target = not met and proxy.seen("POST /containers/create.*_cache")
        met.extend([exchange.call] if is_target else [])
        (fault if is_target else faults.Exchange.forward)(exchange)

    proxy.calls.clear()
    proxy.on(call, intercept)
    return met


def old_and_future_sources(directory):
    src = plant(directory, {"old.c": "", "sub/future.c": ""})
    os.utime(src / "old.c", (1000, 1000))
    os.utime(src / "sub/future.c", (4e9, 4e9))
    return str(src)


BUILD = "mkdir -p out/c; touch out/c/now; ln -s now out/c/link; touch -d @4100000000 out/c/future"
TIMES = "stat -c %Y old.c sub sub/future.c", "stat -c %Y out out/c out/c/*", "date +%s"


def assert_sources_are_newest(result):
    sources, cached, now = ([int(each) for each in step["stdout"].split()] for step in result["steps"])
    assert max(cached) < min(sources) == max(sources) <= now[0]


def test_after_a_restore_all_sources_have_one_time_that_is_later_than_the_cache(lab, any_image, tmp_path):
    job = {"image": any_image, "src": old_and_future_sources(tmp_path / "src")}
    store(lab, "k", ["out/c"], f"test $(stat -c %Y old.c) = 1000 && {{ {BUILD}; }}", **job)
    assert_sources_are_newest(lab.ok("run", **lab.job(*TIMES, cache=[{"key": "k", "paths": ["out/c"]}], **job)))


def test_sources_from_the_controller_are_later_than_the_cache_too(lab, ansible):
    store(lab, "k", ["out"], BUILD)
    src = old_and_future_sources(ansible.directory / "src")
    job = lab.job(*TIMES, cache=[{"key": "k", "paths": ["out"]}], src=src, files_on="controller")
    assert_sources_are_newest(ansible.play([task("run", **job)]).wait(rc=0).result)


def test_entries_that_overlap_are_restored_whole_and_in_order(lab, any_image):
    outer = "mkdir -p c/in/ro c/in/x c/d; echo outer | tee c/o c/in/ro/o c/in/both c/in/x/o; ln -s ../d c/in/y"
    inner = "mkdir -p c/in/ro c/in/y; echo inner | tee c/in/ro/i c/in/both c/in/x c/in/y/i; chmod 444 c/in/both"
    store(lab, "outer", ["c"], f"{outer}; chmod 555 c/in/ro c/in/x c", image=any_image)
    store(lab, "inner", ["c/in"], f"{inner}; chmod 555 c/in/ro", image=any_image)

    def restored(*entries):
        cache = [{"key": key, "paths": [path]} for key, path in entries]
        show = "find c ~ -type f | sort | xargs; cat c/in/both; stat -c %a c c/in/ro c/in/both | xargs; ls -A ~"
        result = lab.ok("run", **lab.job(show, image=any_image, cache=cache))
        assert [each["restored_from"] for each in result["cache"]] == [key for key, _ in entries], result["warnings"]
        return result["steps"][0]["stdout"].splitlines()

    common = "c/in/both c/in/ro/i c/in/ro/o"
    inner_wins = [f"{common} c/in/x c/in/y/i c/o", "inner", "555 555 444"]
    assert restored(("outer", "c"), ("inner", "c/in")) == inner_wins
    assert restored(("inner", "c/in"), ("outer", "c")) == [f"{common} c/in/x/o c/o", "outer", "555 555 644"]
    assert restored(("outer", "c"), ("inner", "c")) == [*inner_wins[:2], "755 555 444"]


def test_a_read_only_directory_is_restored_beside_another(lab):
    store(lab, "k", ["a", "b"], "mkdir a b; touch a/f b/f; chmod 555 b")
    result = lab.ok("run", **lab.job("stat -c %a a/f b/f b | xargs", cache=[{"key": "k", "paths": ["a", "b"]}]))
    assert (result["steps"][0]["stdout"], result["warnings"]) == ("644 644 555", [])


@pytest.mark.parametrize("call", ["GET /containers/.*/logs", "POST /containers/.*/wait"])
def test_a_restore_that_loses_its_log_or_its_wait_is_still_reported(lab, proxy, call):
    lab.ok("run", **saving(lab, "good"))
    met = on_copier(proxy, call, faults.drop)
    result = lab.ok("run", **lab.job(READ, cache=entry()))
    assert (len(met), result["cache"][0]["restored_from"], result["steps"][0]["stdout"]) == (1, "deps ü/1", "good good")


def test_no_step_runs_after_a_restore_whose_end_is_unknown(lab, proxy):
    lab.ok("run", **saving(lab, "good"))
    met = on_copier(proxy, "GET /containers/.*/json", faults.refuse(500))
    result = lab.fails("run", "may hold a part of that cache", **lab.job(READ, cache=entry()))
    assert (len(met), result["steps"], len(lab.left())) == (1, [], 2)


def test_a_save_does_not_replace_a_cache_with_less(lab, proxy):
    store(lab, "k", ["a", "b", "never"], "mkdir a b; touch a/f b/f")
    stored, cache = lab.left(), [{"key": "k", "paths": ["a", "b", "never"], "save": True}]
    (warning,) = lab.ok("run", **lab.job("rm -r b", cache=cache))["warnings"]
    assert "'/work/repo/b', which is no longer" in warning
    assert lab.left() == stored
    proxy.on("POST /containers/create.*_cache", faults.refuse(500), times=1)
    _, warning = lab.ok("run", **lab.job("mkdir a b", cache=cache))["warnings"]
    assert "could not restore" in warning
    assert lab.left() == stored
    assert lab.ok("run", **lab.job("rm a/f b/f", cache=cache))["cache"][0]["saved"]


def test_a_save_whose_log_is_empty_does_not_replace_a_cache(lab, proxy):
    store(lab, "k", ["a", "b"], "mkdir a b; touch a/f b/f")
    stored, cache = lab.left(), [{"key": "k", "paths": ["a", "b"], "save": True, "restore": False}]
    met = on_copier(proxy, "GET /containers/.*/logs", faults.answer(200))
    (warning,) = lab.ok("run", **lab.job("mkdir a", cache=cache))["warnings"]
    assert len(met) == 1
    assert "does not tell whether all of its paths were copied" in warning
    assert lab.left() == stored


def test_max_size_counts_the_holes_that_the_copy_would_fill(lab):
    result = lab.ok("run", **lab.job("mkdir c; truncate -s 100M c/f", cache=entry(save=True, max_size="1MiB")))
    assert (["larger than max_size" in each for each in result["warnings"]], lab.left()) == ([True], [])


def test_a_cache_that_cannot_be_synced_is_not_sealed(lab, debian, image_made_by):
    lab.image = debian
    failing = '#!/bin/sh\n[ "$2" = /dev/null ] || { cat "$2/repo/c/a"; exit 1; }'
    image = image_made_by(f"echo '{failing}' >/usr/bin/sync")
    (warning,) = lab.ok("run", **saving(lab, "unwritten", image=image))["warnings"]
    assert warning.endswith("was not saved: unwritten")
    assert lab.left() == ["maker"]


def prune_images(lab):
    return lab.ok("prune", caches=True, **lab.engine.options)["removed_images"]


@pytest.mark.parametrize("container", ["box$", "box_.*service"])
def test_a_job_goes_on_if_a_prune_takes_its_derived_image(lab, proxy, make_image, container):
    image, pruned = make_image(f"ENV OWN={lab.prefix}"), []
    prune = faults.before(lambda: pruned.extend(prune_images(lab)))
    proxy.on(f"POST /containers/create.*_{container}", prune, times=1)
    service = {"name": "web", "image": image, "command": ["sleep", "900"], "ready": ["true"]}
    result = lab.ok("run", **lab.job("whoami", name="box", image=image, services=[service]))
    assert pruned
    assert result["steps"][0]["stdout"] == "sandbox"
    assert lab.left() == []


@pytest.mark.parametrize("race", ["the commit is refused", "the name is gone for a moment"])
def test_a_job_goes_on_if_a_rival_commits_the_same_derived_image(lab, proxy, make_image, race):
    job = lab.job("whoami", image=make_image(f"ENV OWN={lab.prefix}"), writable=["/data"])
    if race == "the commit is refused":
        rival_wins = faults.before(lambda: lab.ok("run", **job, **lab.engine.options), faults.refuse(409, "exists"))
        proxy.on("POST /commit", rival_wins)
    else:
        proxy.on("GET /images/.*sandbox-derived", faults.refuse(404), skip=1, times=1)
    assert lab.ok("run", **job)["steps"][0]["stdout"] == "sandbox"


def test_a_prune_in_check_mode_lists_the_images_that_a_real_one_removes(lab, make_image):
    derived = {}
    for name in ("used", "parent", "free"):
        (main,) = lab.create(name, image=make_image(f"ENV OWN={lab.prefix}{name}"))["sandbox"]["containers"]
        derived[name] = lab.client.inspect_container(main["id"])["Image"].removeprefix("sha256:")
        if name == "parent":
            child = lab.client.commit(main["id"], pause=False)["Id"]
        if name != "used":
            lab.ok("destroy", name=name)
    predicted = lab.ok("prune", caches=True, check_mode=True)["removed_images"]
    assert ([each["id"] for each in predicted], predicted) == ([derived["free"]], prune_images(lab))
    lab.client.remove_image(child, noprune=True)


def test_a_job_without_restore_starts_empty_and_still_saves(lab):
    lab.ok("run", **saving(lab, "old"))
    result = lab.ok("run", **lab.job("mkdir c; echo new >c/a", cache=entry(save=True, restore=False)))
    assert (result["cache"][0]["restored_from"], result["warnings"]) == (None, [])
    assert read(lab) == "new"


@pytest.mark.parametrize(
    ("when", "ending", "stored"),
    [
        ("always", "true", "new"),
        ("always", "false", "new"),
        ("on_failure", "false", "new"),
        ("on_failure", "true", ""),
        ("always", "kill -9 $$", ""),
        ("always", {"shell": "sleep 60", "timeout": 1}, ""),
    ],
)
def test_when_says_which_jobs_save(lab, when, ending, stored):
    lab.run("run", **lab.job("mkdir c; echo new >c/a", ending, cache=entry(save=True, when=when)))
    assert read(lab) == stored


def test_a_cache_has_200_paths_and_each_that_is_absent_is_named(lab):
    cache = entry(save=True, paths=[f"p{number}" for number in range(200)])
    assert len(lab.ok("run", **lab.job("touch $(seq 100 199 | sed s/^/p/)", cache=cache))["warnings"]) == 100
    assert lab.ok("run", **lab.job("ls | wc -l", cache=[{**cache[0], "save": False}]))["steps"][0]["stdout"] == "100"
