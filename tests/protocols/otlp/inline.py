"""The proxy in this process, with no transport on either side."""

import asyncio

from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.proxy import Proxy
from resolver.protocols.otlp.signals import SIGNALS
from testbed.stores import backend_of
from tests.protocols.otlp.messages import REQUESTS, attributes, from_json, to_json, traces

_SIGNALS = {signal.name: signal for signal in SIGNALS}


class Inline:
    """It is its own upstream, whose response is the request that it was sent."""

    def __init__(
        self,
        resolver,
        *,
        as_json=False,
        takes_json=True,
        wait=0,
        max_growth=1 << 24,
        backend=None,
        name_peers=False,
    ):
        self.resolver, self.as_json, self.takes_json = resolver, as_json, takes_json
        self.backend = backend or backend_of(resolver)
        self.stats = self.backend.stats
        self.proxy = Proxy(
            self.backend,
            self,
            wait=wait,
            max_growth=max_growth,
            max_in_flight=1 << 26,
            name_peers=name_peers,
        )

    async def send(self, signal, body, is_json, headers):
        return body

    def raw(self, body, signal="traces", peer=""):
        return asyncio.run(self.send_raw(body, signal, peer))

    async def send_raw(self, body, signal="traces", peer=""):
        with Reservation(self.proxy.budget) as memory:
            return await self.proxy.export(_SIGNALS[signal], body, self.as_json, peer, (), memory)

    async def export(self, request, signal="traces", peer=""):
        body = to_json(request) if self.as_json else request.SerializeToString()
        sent = await self.send_raw(body, signal, peer)
        if self.as_json and self.takes_json:
            return from_json(signal, sent)
        return REQUESTS[signal].FromString(sent)

    def enrich(self, resource, peer=""):
        return attributes(asyncio.run(self.export(traces(resource), peer=peer)))

    def counted(self, name):
        return {key: count for key, count in self.stats.counters[name].values.items() if count}
