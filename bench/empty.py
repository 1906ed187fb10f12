"""The floor under any grpcio service: a handler that does nothing, on uvloop."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection

from bench.load.generator import Work
from bench.load.http2 import Calls, Stream
from bench.workers import Worker

NAME = "empty handler"
CALL, STREAM = "/bench.Empty/Call", "/bench.Empty/Stream"


@contextmanager
def server() -> Iterator[int]:
    """Gives its port."""
    with Worker(_serve) as worker:
        yield worker.receive()


def calls(like: Work) -> Work:
    return replace(like, connect=partial(Calls, path=CALL), check=lambda *_: None)


def stream(like: Work) -> Work:
    return replace(like, connect=partial(Stream, path=STREAM), check=lambda *_: None)


def _serve(pipe: Connection) -> None:
    import grpc
    import uvloop

    async def call(request: bytes, context: grpc.aio.ServicerContext) -> bytes:
        return b""

    async def exchange(_: object, context: grpc.aio.ServicerContext) -> None:
        while await context.read() is not grpc.aio.EOF:
            await context.write(b"")

    async def main() -> None:
        handlers = {
            "Call": grpc.unary_unary_rpc_method_handler(call),
            "Stream": grpc.stream_stream_rpc_method_handler(exchange),
        }
        service = grpc.aio.server()
        service.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("bench.Empty", handlers)]
        )
        port = service.add_insecure_port("127.0.0.1:0")
        await service.start()
        pipe.send(port)
        await service.wait_for_termination()

    uvloop.run(main())
