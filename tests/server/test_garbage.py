import subprocess
import sys

# Freezing is for the whole process, so this needs one of its own.
PROGRAM = """
import asyncio, gc, weakref
from resolver.server.garbage import manage_gc
from testbed.objects import pod
from testbed.stores import resolver_of

async def main():
    gc.disable()
    resolver = resolver_of([pod("a")])
    store = weakref.ref(resolver.stores[""])
    tending = asyncio.create_task(manage_gc(resolver))
    while not gc.isenabled():
        await asyncio.sleep(0.01)
    resolver.remove("")
    while store():
        await asyncio.sleep(0.01)
    print("freed")

asyncio.run(asyncio.wait_for(main(), 10))
"""


def test_a_removed_cluster_is_freed_though_it_was_frozen():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM]) == b"freed\n"
