import gzip

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.model.http_client import bound_response
from agentrepl.model.protocol import ModelError

REQUEST = httpx2.Request("POST", "http://127.0.0.1")
EVENTS = {"content-type": "text/event-stream; charset=utf-8"}


async def bounded(chunks, headers=EVENTS):
    async def arriving():
        for chunk in chunks:
            yield chunk

    response = httpx2.Response(200, headers=headers, content=arriving(), request=REQUEST)
    await bound_response(response)
    return response.aiter_raw()


@pytest.mark.parametrize("piece", [b"a" * 6, b": hm\r\n", b": hmm\n"])
async def test_no_part_of_an_endless_event_is_passed_on(piece):
    passed = await bounded([b"data: 1\n\n", *[piece * 10_000] * 1000])
    assert await anext(passed) == b"data: 1\n\n"
    with pytest.raises(ModelError, match="over 32 MB"):
        await anext(passed)


@given(
    lines=st.lists(st.sampled_from([b"data: 1", b""]), max_size=12),
    end=st.sampled_from([b"\n", b"\r", b"\r\n"]),
    size=st.integers(1, 12),
)
async def test_an_event_is_passed_on_with_the_chunk_that_ends_it(lines, end, size):
    whole, arrived, got = b"".join(line + end for line in lines), b"", b""

    def chunks():
        nonlocal arrived
        for at in range(0, len(whole), size):
            arrived = whole[: at + size]
            yield whole[at : at + size]
            assert got.count(end * 2) == arrived.count(end * 2)

    async for chunk in await bounded(chunks()):
        got += chunk
    assert got == whole


async def test_a_stream_whose_events_cannot_be_told_apart_is_not_held_back():
    headers = {"content-type": "application/vnd.amazon.eventstream"}
    assert [chunk async for chunk in await bounded([b"a", b"b"], headers)] == [b"a", b"b"]


async def test_the_bound_holds_after_decompression():
    packed = gzip.compress(b"data: 1\n\n" + b"a" * (33 << 20), 1)
    passed = await bounded([packed], EVENTS | {"content-encoding": "gzip"})
    assert (await anext(passed)).startswith(b"data: 1\n\n")
    with pytest.raises(ModelError, match="over 32 MB"):
        await anext(passed)
