"""Masking and a script's markers do not depend on how the output is chunked."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.buildhost.sandbox.plugins.module_utils._model.script import LineTracker, Script
from ansible_collections.buildhost.sandbox.plugins.module_utils._text.capture import OutputCapture
from ansible_collections.buildhost.sandbox.plugins.module_utils._text.secrets import Secrets, StreamMasker

VALUES = st.lists(st.text("ab", min_size=1, max_size=40), min_size=1, max_size=3)
CUTS = st.lists(st.integers(0, 200), max_size=12)


def through(stream_filter, data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    fed = [stream_filter.feed(memoryview(data)[start:end]) for start, end in zip(edges, edges[1:])]
    return b"".join(fed) + stream_filter.flush()


def masked_the_slow_way(text, values):
    hidden = {
        at + n for value in values for at in range(len(text)) if text.startswith(value, at) for n in range(len(value))
    }
    return re.sub("#+", "********", "".join("#" if at in hidden else char for at, char in enumerate(text)))


@st.composite
def outputs(draw):
    values = draw(VALUES)
    pieces = st.sampled_from(values) | st.text("ab.", max_size=9) | st.sampled_from(values).map(lambda each: each[:-1])
    return values, "".join(draw(st.lists(pieces, max_size=8)))


@settings(max_examples=1000)
@given(outputs(), CUTS, st.sampled_from([1, 15, 23, 31, 39]))
def test_any_chunking_gives_the_output_with_every_occurrence_masked(case, cuts, length):
    values, text = case
    absent = [f"{number:0{length}}" for number in range(50)]  # How many there are, and how long, decides the search.
    got = through(StreamMasker(Secrets(values + absent)), f"{text}\n".encode(), cuts)
    assert got.decode() == masked_the_slow_way(f"{text}\n", values)


@given(st.text("xy", min_size=1, max_size=90), st.integers(0, 60), st.integers(0, 60), st.integers(2, 80), CUTS)
def test_the_cut_at_max_output_shows_no_part_of_a_secret(secret, before, after, limit, cuts):
    capture = OutputCapture(limit)
    capture.add(through(StreamMasker(Secrets([secret])), f"{'.' * before}{secret}{'.' * after}".encode(), cuts))
    assert not re.search("[xy]", capture.text().replace("bytes", ""))


def test_a_key_file_is_masked_whole_or_by_its_lines_and_its_short_lines_stay_readable():
    key = '{\r\n  "key": "MIIEvQIBADANBg",\r\n  "n": 1\r\n}\n'
    output = f'{key}then {{ and }}\nbad line: "key": "MIIEvQIBADANBg",\n'
    assert Secrets([key]).mask(output) == "********\nthen { and }\nbad line: ********\n"


def test_only_what_may_become_a_secret_is_held_back():
    masker = StreamMasker(Secrets(["token-1234567890"]))
    assert (masker.feed(b"50% done, tok"), masker.feed(b"ay")) == (b"50% done, ", b"tokay")


def test_a_stream_that_is_stopped_inside_a_secret_does_not_show_its_start():
    assert Secrets(["token-1234567890"]).mask("a token-12345") == "a ********"


@given(st.lists(st.sampled_from([b"\x1e", b"text", b"0001", None])), CUTS)
def test_markers_are_taken_out_and_all_else_stays(pieces, cuts):
    script = Script(["true"])
    tracker, marker = LineTracker(script), b"\x1e" + script.nonce.encode() + b"0007"
    got = through(tracker, b"".join(piece or marker for piece in pieces), cuts)
    assert (got, tracker.number) == (b"".join(filter(None, pieces)), 7 if None in pieces else 0)
