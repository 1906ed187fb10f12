"""Two replicas are restarted in turn under load."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from resolver.client import AsyncClient, Client, Replica
from testbed.server import Server
from testbed.waiting import eventually

POD = "10.8.0.11"
OPTIONS = ("--demo", "--shutdown-delay", "0.3", "--max-connection-age", "0.5")


@contextlib.contextmanager
def load(targets, expected):
    """Calls without pause through both clients. A failed call fails the test."""
    done = threading.Event()

    def ask(client):
        while not done.is_set():
            assert client.resolve(POD) == expected

    async def ask_in_tasks():
        async def ask(client):
            while not done.is_set():
                assert await client.resolve_many([POD] * 20) == [expected] * 20

        async with AsyncClient(targets) as client:
            await asyncio.gather(*(ask(client) for _ in range(4)))

    with Client(targets) as client, ThreadPoolExecutor() as pool:
        callers = [pool.submit(ask, client) for _ in range(2)]
        callers.append(pool.submit(asyncio.run, ask_in_tasks()))
        try:
            yield
        finally:
            done.set()
            for caller in callers:
                caller.result()


def await_share(server):
    def lookups():
        return server.metric("resolver_lookups_total")

    before = lookups()
    eventually(lambda: lookups() > before + 500, timeout=30, interval=0.1)


def test_no_call_is_lost():
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(*OPTIONS)) for _ in range(2)]
        targets, expected = [each.address for each in servers], servers[0].resolve(POD)
        with Replica(targets) as replica, load(targets, expected):
            replica.wait_ready()
            for old in servers:
                await_share(old)
                assert old.stop() == 0
                await_share(stack.enter_context(Server(*OPTIONS, port=old.port)))
                assert replica.resolve(POD).workload == expected.workload
            eventually(lambda: not replica.stale)


def test_aged_connections_give_a_new_replica_its_share():
    """Behind one address, as with a ClusterIP, only a new connection can reach a new replica."""
    with Server(*OPTIONS) as first, Server(*OPTIONS) as second:
        ports = [first.port]
        with balancer(ports) as address, load(address, first.resolve(POD)):
            await_share(first)
            ports[0] = second.port
            await_share(second)


@contextlib.contextmanager
def balancer(ports):
    """Relays each new connection to the loopback port that is first in the list."""

    async def pipe(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[0])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", 0)
        addresses.append(f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
        await asyncio.to_thread(done.wait)
        server.close()

    addresses, done = [], threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield eventually(lambda: addresses)[0]
    finally:
        done.set()
        thread.join()
