"""No call to the engine escapes its deadline or a cancellation."""

import inspect
import io
import math
import threading
from functools import partial

import pytest

from ansible_collections.buildhost.sandbox.plugins.module_utils._base.errors import (
    Cancelled,
    Refused,
    TimedOut,
    Unreachable,
)
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine import image_calls
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.deadline import Cancellation, Deadline
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.endpoint import Endpoint
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.engine.engine import Engine
from ansible_collections.buildhost.sandbox.plugins.module_utils._core.resources.objects import Resource
from tests.support import proxy as faults
from tests.support.machine import wait_for

pytestmark = pytest.mark.versions

# Found by looking, so a call that is added later is tested without anyone listing it.
MEMBERS = {
    **vars(Engine),
    **{f"image {name}": each for name, each in vars(image_calls).items() if inspect.getmodule(each) is image_calls},
}
CALLS = [
    name
    for name, member in MEMBERS.items()
    if inspect.isfunction(member) and not member.__name__.startswith("_") and member is not image_calls.no_login
]
SAMPLES = {
    "Resource": Resource("container", "c" * 64, "box", {}),
    "str": "volume",
    "bool": True,
    "int": 1,
    "float": 0.0,
    "bytes": b"input",
    "dict": {},
    "list": ["word"],
    "Iterable": [b"data"],
    "Sequence": [],
    "streams.Sink": lambda stream, data: None,
    "Callable": io.BufferedReader.read,
}
SLOW_CALLS = {"image pull", "image load", "image fetch_manifest", "put_archive", "wait", "layer_size", "disk_usage"}
HOUR = 3600


def make(engine, name):
    method = partial(MEMBERS[name], engine)
    parameters = inspect.signature(method).parameters.values()
    samples = {each.name: SAMPLES[each.annotation.replace("[", " ").split()[0]] for each in parameters}
    return method(**{**samples, **({"may_be_large": False} if name == "image commit" else {})})


def times_out(proxy, fault, name, *, api_timeout=HOUR, timeout=HOUR):
    """On a busy machine, the request can arrive after so short a deadline."""
    rule = proxy.on("", fault)
    with pytest.raises(TimedOut) as caught:
        make(Engine(Endpoint(proxy.url), api_timeout, timeout, Cancellation()), name)
    wait_for(lambda: rule.hits, "the request", seconds=20)
    return caught.value


@pytest.mark.timeout(30)
@pytest.mark.parametrize("fault", [faults.hang, faults.drip_headers])
@pytest.mark.parametrize("name", CALLS)
def test_every_call_ends_at_its_deadline(proxy, name, fault):
    assert times_out(proxy, fault, name, timeout=0.5).code == 124


@pytest.mark.timeout(30)
@pytest.mark.parametrize("name", sorted(set(CALLS) - SLOW_CALLS))
def test_api_timeout_limits_the_wait_for_an_answer(proxy, name):
    assert times_out(proxy, faults.hang, name, api_timeout=0.5).code == 124


@pytest.mark.timeout(30)
@pytest.mark.parametrize("name", ["connect", "listing", "image pull", "get_archive"])
def test_a_body_that_drips_is_no_way_round_the_deadline(proxy, name):
    assert times_out(proxy, faults.drip, name, timeout=0.5).code == 124


@pytest.mark.timeout(30)
@pytest.mark.parametrize("name", CALLS)
def test_a_cancellation_interrupts_every_call(proxy, name):
    cancellation = Cancellation()
    proxy.on("", faults.before(lambda: cancellation.cancel("test"), faults.hang))
    with pytest.raises(Cancelled):
        make(Engine(Endpoint(proxy.url), HOUR, HOUR, cancellation), name)


def test_a_clean_up_goes_on_after_a_cancellation_and_a_deadline(lab):
    cancellation = Cancellation()
    cancellation.cancel("test")
    assert Engine(Endpoint(lab.engine.url), 30, 0, cancellation).cleanup_phase().listing("volume", {}) == []


def test_a_refusal_and_an_unreachable_engine_are_told_apart(proxy, sockets):
    proxy.on("", faults.refuse(503, "not\nnow"))
    with pytest.raises(Refused) as refused:
        Engine(Endpoint(proxy.url), 30, 30, Cancellation()).connect()
    with pytest.raises(Unreachable) as unreachable:
        Engine(Endpoint(f"{sockets}/none"), 30, 30, Cancellation()).connect()
    assert (refused.value.code, refused.value.message, unreachable.value.code) == (503, "not now", 0)
    assert unreachable.value.message.endswith("No such file or directory")


@pytest.mark.parametrize("seconds", [math.inf, math.nan, -1])
def test_no_caller_can_remove_a_deadline(seconds):
    with pytest.raises(ValueError, match="finite"):
        Deadline(seconds)


def test_output_that_arrives_with_the_headers_is_not_lost(proxy):
    def all_at_once(exchange):
        exchange.swallow_body()
        exchange.client.sendall(b"HTTP/1.1 101 UPGRADED\r\n\r\n\1\0\0\0\0\0\0\2hi")

    proxy.on("", all_at_once)
    got = []
    Engine(Endpoint(proxy.url), 30, 30, Cancellation()).run_exec(
        SAMPLES["Resource"], "x", None, lambda _, data: got.append(bytes(data))
    )
    assert got == [b"hi"]


def test_an_abandoned_stream_is_hung_up_on(proxy):
    hung_up = threading.Event()

    def until_hangup(exchange):
        exchange.swallow_body()
        exchange.client.sendall(b"HTTP/1.1 101 UPGRADED\r\n\r\n")
        exchange.client.recv(1)
        hung_up.set()

    proxy.on("", until_hangup)
    with pytest.raises(TimedOut):
        Engine(Endpoint(proxy.url), 30, 1, Cancellation()).run_exec(SAMPLES["Resource"], "x", None, print)
    wait_for(hung_up.is_set, "the hang-up", seconds=4)


@pytest.mark.parametrize(("announced", "used"), [("1.41", "1.41"), ("1.53", "1.51"), ("2.0", "1.51")])
def test_no_newer_api_is_asked_for_than_is_known(lab, monkeypatch, announced, used):
    monkeypatch.setattr("tests.support.fake_http.API_VERSION", announced)
    endpoint = Endpoint(lab.options["docker_host"])
    Engine(endpoint, 60, 60, Cancellation()).connect()
    assert endpoint.version == used
