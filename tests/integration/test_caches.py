"""A cache is whole or absent, and only a job that saves can change it."""

import threading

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
    assert (untrusted["cache"][0]["restored_from"], "larger than max_size" in warning) == ("deps ü/1", True)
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
        late.append(exchange)
        exchange.client.sendall(b"no reply at all\r\n\r\n")
        assert arrived.wait(60)

    def let_it_arrive_just_after_a_listing(exchange):
        reply = []
        exchange.forward(reply.append)
        if late and not arrived.is_set():
            late[0].forward(created.append)
            arrived.set()
        exchange.client.sendall(b"".join(reply))

    proxy.on("POST /containers/create.*_cache", lose_the_reply)
    proxy.on("GET /containers/json", let_it_arrive_just_after_a_listing)
    result = lab.run("run", **lab.job("true", cache=entry()))
    assert b" 201 " in created[0]
    assert result["failed"] or len(result["steps"]) == 1
