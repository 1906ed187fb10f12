"""gRPC's reflection protocol, as an ordinary method that any transport can serve."""

from collections.abc import Iterable

from grpc_reflection.v1alpha import reflection, reflection_pb2

from resolver.protocols.handlers import Exchange, Method
from resolver.protocols.requests import parse_request


def methods(services: Iterable[str]) -> list[Method]:
    """Lists these services and itself, and describes every proto that has been imported."""
    servicer = reflection.ReflectionServicer([*services, reflection.SERVICE_NAME])

    def describe(raw: bytes) -> bytes:
        request = parse_request(reflection_pb2.ServerReflectionRequest, raw)
        (response,) = servicer.ServerReflectionInfo([request], None)
        reply: bytes = response.SerializeToString()
        return reply

    return [Exchange(f"/{reflection.SERVICE_NAME}/ServerReflectionInfo", lambda: describe)]
