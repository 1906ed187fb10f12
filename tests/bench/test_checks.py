"""A benchmark that timed wrong answers, or judged wrongly, would be worse than none."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import chart, cluster, sink
from bench.figures import Failure, Figure, Other
from bench.load import lookups, mesh
from bench.load.generator import once, paced
from bench.load.traces import Export
from bench.programs import Resolver
from bench.workers import Worker
from testbed import frames

KEYS = lookups.spread(20)
WORKS = [lookups.resolve, lookups.stream, lookups.batch, mesh.mixer, mesh.ext_authz, mesh.ext_proc]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "items": list(cluster.objects(20))}))
    with Resolver("--snapshot", path) as running:
        yield running


@pytest.mark.parametrize("make", WORKS)
def test_a_wrong_workload_fails_the_load(server, make):
    work = replace(make(KEYS), sample_interval=0)
    assert once(server.port, work).units == len(work.bodies) * work.units
    with pytest.raises(Failure, match="another"):
        once(server.port, make([key._replace(workload="another") for key in KEYS]))


@pytest.mark.parametrize("make", [lookups.resolve, lookups.stream])
def test_a_refused_call_fails_the_load(server, make):
    with pytest.raises(Failure, match="without an answer"):
        once(server.port, replace(make(KEYS), bodies=[frames.message(b"\xff")]))


def test_the_server_sees_as_many_lookups_as_are_reported(server):
    before = server.metric("resolver_lookups_total")
    load = paced(server.port, lookups.resolve(KEYS), rate=1000, until=0.05)
    assert server.metric("resolver_lookups_total") - before == load.units > 0


@pytest.mark.parametrize("export", [Export(5, 512), Export(5, 2, "http", "JSON")], ids=str)
def test_traces_that_nothing_enriched_fail_the_check(export):
    with Worker(sink.serve) as upstream:
        load = once(upstream.receive()[export.protocol], export.work(KEYS))
        received = upstream.ask()
    assert received.requests == load.units
    with pytest.raises(Failure, match="attributes for"):
        export.check_forwarded(received.samples[0], {key.text: key for key in KEYS})


@given(st.lists(st.binary(max_size=20)), st.integers(0, 200))
def test_messages_survive_a_cut_anywhere(messages, cut):
    data = b"".join(map(frames.message, messages))
    first, rest = frames.split_messages(data[:cut])
    second, rest = frames.split_messages(rest + data[cut:])
    assert (first + second, rest) == (messages, b"")


@pytest.mark.parametrize(
    ("figure", "target", "met"),
    [
        (Figure("rate", 600, "calls/s", at_least=1000), 500, True),
        (Figure("time", 3, "ms", at_most=4), 4, True),
        (Figure("memory", 130, "MiB", at_most=125), 125, False),
        (Figure("ratio", 80, "calls/s", Other("floor", 100), at_least=0.9), 0.9, False),
        (Figure("left", 0, "records", at_most=0), 0, True),
        (Figure("report", 1, "s"), None, None),
    ],
)
def test_only_absolute_rates_are_eased_on_a_slow_machine(figure, target, met):
    assert (figure.target(speed=0.5), figure.met(speed=0.5)) == (target, met)


def test_the_chart_shows_less_time_and_more_rate_as_better():
    peer = Other("<peer>", 4, is_peer=True)
    figures = [Figure("time", 2, "s", peer), Figure("rate", 1, "calls/s", peer)]
    texts = [each.text for each in ElementTree.fromstring(chart.draw(figures)) if each.text]
    assert texts[-4:] == ["time (<peer>)", "2.00x", "rate (<peer>)", "0.25x"]
    assert chart.draw([Figure("time", 2, "s", Other("download", 1))]) is None
