"""Pruning by age, on the fake engine, whose clock can be set."""


def test_only_the_older_volume_goes(lab):
    lab.volume("new", lab.labels("new"))
    lab.engine.clock_offset = -10
    lab.volume("old", lab.labels("old"))
    lab.ok("prune", older_than=5)
    assert lab.left() == ["new"]


def test_a_sandbox_is_as_young_as_its_newest_object(lab):
    lab.container("box", lab.labels("box"))
    lab.engine.clock_offset = -7200
    lab.volume("vol", lab.labels("box"))
    assert not lab.ok("prune", older_than="1h")["changed"]
    assert lab.left() == ["box", "vol"]


def test_an_object_of_unknown_age_is_spared(lab):
    lab.engine.clock_offset = -7200
    del lab.engine.volumes[lab.volume("vol", lab.labels("box"))]["CreatedAt"]
    lab.ok("prune", older_than="1h")
    assert lab.left() == ["vol"]
