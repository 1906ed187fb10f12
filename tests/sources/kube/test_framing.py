from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resolver.sources.kube.framing import (
    MAGIC,
    FrameSplitter,
    FramingError,
    LineSplitter,
    ListSplitter,
)
from resolver.wire.encoding import delimited, varint
from resolver.wire.kubernetes_pb2 import ListMeta

items = st.lists(st.binary(max_size=200), max_size=6)
cuts = st.lists(st.integers(0, 1300), max_size=12)


def fed(splitter, data, positions):
    edges = [0, *sorted(each % (len(data) + 1) for each in positions), len(data)]
    found = [item for start, end in pairwise(edges) for item in splitter.feed(data[start:end])]
    splitter.finish()
    return found


def encoded_list(objects):
    metadata = delimited(1, ListMeta(resource_version="7").SerializeToString())
    inner = metadata + b"".join(delimited(2, each) for each in objects)
    return MAGIC + delimited(1, b"type") + delimited(2, inner)


@given(items, cuts)
def test_where_the_chunks_end_never_matters(objects, positions):
    splitter = ListSplitter()
    assert fed(splitter, encoded_list(objects) + delimited(3, b""), positions) == objects
    assert splitter.metadata.resource_version == "7"
    frames = b"".join(len(each).to_bytes(4) + each for each in objects)
    assert fed(FrameSplitter(), frames, positions) == objects
    lines = [b"x" + each.hex().encode() for each in objects]
    assert fed(LineSplitter(), b"".join(line + b"\n" for line in lines), positions) == lines


@given(items, st.integers(0, 1300))
def test_a_list_that_is_cut_anywhere_is_an_error(objects, position):
    data = encoded_list(objects)
    with pytest.raises(FramingError):
        fed(ListSplitter(), data[: position % len(data)], [])


def test_an_absurd_length_is_refused_before_it_is_buffered():
    with pytest.raises(FramingError, match="over 16777216 bytes"):
        FrameSplitter().feed(b"\xff\xff\xff\xff")
    with pytest.raises(FramingError, match="over 16777216 bytes"):
        ListSplitter().feed(MAGIC + b"\x12" + varint(1 << 40) + b"\x12" + varint(1 << 39))
