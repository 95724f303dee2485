"""Only the runner reaches the engine."""

import threading

import docker


def test_the_sdk_sends_nothing_from_a_thread_that_could_not_be_abandoned(lab, tmp_path, monkeypatch):
    send = docker.APIClient.send

    def noting_the_thread(*given, **options):
        with open(tmp_path / "threads", "a") as file:
            print(threading.current_thread().daemon, file=file)
        return send(*given, **options)

    (tmp_path / "src").mkdir()
    job = lab.job("touch out", src=f"{tmp_path}/src", artifacts=["out"], dest=str(tmp_path), network="bridge")
    with monkeypatch.context() as patch:
        patch.setattr(docker.APIClient, "send", noting_the_thread)
        lab.ok("run", **job)
    assert set((tmp_path / "threads").read_text().split()) == {"True"}
