"""What the metrics cost: the server's CPU for a lookup, with and without the code that counts."""

from collections.abc import Iterator
from functools import partial
from operator import truediv
from statistics import median, quantiles

from bench import launcher
from bench.figures import Figure, Other, expect
from bench.load import lookups
from bench.load.generator import Work, once, saturate
from bench.programs import Resolver
from bench.session import Session

# The difference is small beside the machine's drift, so turns are short and many.
_TURNS_PER_RUN = 4


def metrics(session: Session) -> Iterator[Figure]:
    works = {
        "Resolve": lookups.resolve(session.keys),
        "StreamResolve": lookups.stream(session.keys),
        "BatchResolve": lookups.batch(session.keys),
    }

    def microseconds(server: Resolver, work: Work) -> float:
        before = server.thread_cpu()
        load = saturate(server.port, work, session.seconds / _TURNS_PER_RUN)
        return (server.thread_cpu() - before) / load.units * 1e6

    with session.resolver() as whole, session.resolver(command=launcher.WITHOUT_METRICS) as bare:
        for server in (whole, bare):
            once(server.port, works["BatchResolve"])
        for name, work in works.items():
            trials = {server: partial(microseconds, server, work) for server in (whole, bare)}
            with session.churning():
                costs = session.take_turns(trials, session.runs * _TURNS_PER_RUN)
            for metric in ("resolver_lookups_total", "resolver_handler_seconds_count"):
                counted = whole.metric(metric) > 0, bare.metric(metric) > 0
                expect(f"whether {metric} counts, with and without metrics", counted, (True, False))
            without = Other("without metrics", median(costs[bare]))
            low, _, high = quantiles(map(truediv, costs[whole], costs[bare]))
            note = f"the middle half of the turns gave {low:.2f}x to {high:.2f}x"
            name = f"CPU per lookup, {name}"
            yield Figure(name, median(costs[whole]), "µs", without, at_most=1.05, note=note)
