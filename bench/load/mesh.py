"""What Mixer and Envoy ask: a source and a destination in each call."""

import socket
from collections.abc import Sequence
from functools import partial

from google.protobuf.struct_pb2 import Struct

from bench.figures import expect
from bench.load.generator import Work
from bench.load.http2 import Calls
from bench.load.lookups import Key, groups
from bench.protobuf import dig, field, integer
from testbed.frames import message, split_messages

_SOURCE_PORT, _DESTINATION_PORT = 40_000, 8080
_SIDES = ("source", "destination")


def mixer(keys: Sequence[Key]) -> Work:
    pairs = groups(keys, 2)

    def request(source: Key, destination: Key) -> bytes:
        return field(
            1,
            field(2, field(1, socket.inet_aton(source.text))),
            field(4, field(1, socket.inet_aton(destination.text))),
            integer(7, _DESTINATION_PORT),
        )

    def check(index: int, reply: bytes) -> None:
        for key, numbers in zip(pairs[index], ((2, 23), (9, 28)), strict=True):
            names = tuple(dig(reply[5:], number).decode() for number in numbers)
            expect(f"Mixer's pod and workload for {key.text}", names, (key.pod, key.workload))

    path = "/adapter.template.kubernetes.HandleKubernetesService/HandleKubernetes"
    return Work(partial(Calls, path=path), [message(request(*pair)) for pair in pairs], check)


def ext_authz(keys: Sequence[Key]) -> Work:
    pairs = groups(keys, 2)

    def peer(key: Key, port: int) -> bytes:
        return field(1, field(1, field(2, key.text), integer(3, port)))

    def request(source: Key, destination: Key) -> bytes:
        return field(
            1, field(1, peer(source, _SOURCE_PORT)), field(2, peer(destination, _DESTINATION_PORT))
        )

    def check(index: int, reply: bytes) -> None:
        _check_metadata(pairs[index], dict(Struct.FromString(dig(reply[5:], 4))))

    path = "/envoy.service.auth.v3.Authorization/Check"
    return Work(partial(Calls, path=path), [message(request(*pair)) for pair in pairs], check)


def ext_proc(keys: Sequence[Key]) -> Work:
    """Opens a stream for each HTTP request, with the one message about its headers."""
    pairs = groups(keys, 2)

    def request(source: Key, destination: Key) -> bytes:
        attributes = Struct()
        attributes["source.address"] = f"{source.text}:{_SOURCE_PORT}"
        attributes["destination.address"] = f"{destination.text}:{_DESTINATION_PORT}"
        entry = field(1, "envoy.filters.http.ext_proc"), field(2, attributes.SerializeToString())
        return field(2) + field(9, *entry)

    def check(index: int, reply: bytes) -> None:
        (response,), _ = split_messages(reply)
        namespaces = Struct.FromString(dig(response, 8)).values()
        _check_metadata(pairs[index], {name: each[name] for each in namespaces for name in each})

    path = "/envoy.service.ext_proc.v3.ExternalProcessor/Process"
    return Work(partial(Calls, path=path), [message(request(*pair)) for pair in pairs], check)


def _check_metadata(pair: Sequence[Key], metadata: dict[str, str]) -> None:
    for side, key in zip(_SIDES, pair, strict=True):
        names = tuple(metadata.get(f"{side}.{name}", "") for name in ("name", "workload.name"))
        expect(f"Envoy's pod and workload for {key.text}", names, (key.pod, key.workload))
