import os
import tracemalloc
import zipfile

import pytest

from agentrepl.core.calls import Facts, Status


async def test_lines_are_numbered_for_the_model_and_raw_for_the_user(tools):
    tools.put("a", "one\r\n\ttwo “2”\r\nthree\x0c\nfour")
    result = await tools.call("read", file_path="a", offset=2, limit=2)
    assert result.text == "2\t\ttwo “2”\n3\tthree\x0c\n[Lines 2-3 of 4. Go on with offset 4.]"
    assert result.output == "\ttwo “2”\nthree\x0c\n"
    assert result.facts == Facts(first_line=2, last_line=3, total_lines=4)


async def test_following_the_offsets_gives_every_line_once(tools):
    text = "".join(f"{number} {'é' * 90}\n" for number in range(7000))
    tools.put("a", text)
    pages, last = [], 0
    while last < 7000:
        result = await tools.call("read", file_path="a", offset=last + 1)
        assert len(result.text) < 80_000
        pages.append(result.output)
        last = result.facts.last_line
    assert "".join(pages) == text


async def test_a_huge_log_gives_a_page_in_flat_memory(tools):
    os.truncate(tools.put("log", "entry\n" * 100_000), 2 << 30)
    tracemalloc.start()
    result = await tools.call("read", file_path="log")
    endless = await tools.call("read", file_path="log", offset=100_001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.text.endswith("[Lines 1-2000. Go on with offset 2001.]")
    assert result.facts.total_lines is None
    assert "clipped: the line has over" in endless.text
    assert peak < 10 << 20


async def test_a_binary_file_gives_its_type_and_size(tools):
    with zipfile.ZipFile(tools.root / "a.txt", "w") as archive:
        archive.writestr("x", "y")
    result = await tools.call("read", file_path="a.txt")
    size = (tools.root / "a.txt").stat().st_size
    assert "binary" in result.text
    assert result.facts == Facts(media_type="application/zip", size_bytes=size)


async def test_a_long_line_is_clipped_and_marked(tools):
    tools.put("app.min.js", "x" * 3_000_000 + "\nnext\n")
    result = await tools.call("read", file_path="app.min.js")
    assert "x… [clipped: the line has 3,000,000 characters]\n2\tnext" in result.text
    assert len(result.text) < 3000


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"file_path": "fifo"}, "not a regular file"),
        ({"file_path": "."}, "is a folder"),
        ({"file_path": "gone/a"}, "no such file"),
        ({"file_path": "a/b"}, "not a directory"),
        ({"file_path": "x" * 5000}, "file name too long"),
        ({"file_path": "a", "offset": 2}, "past the end"),
    ],
)
async def test_what_cannot_be_read_says_why(tools, arguments, error):
    os.mkfifo(tools.root / "fifo")
    tools.put("a", "one\n")
    result = await tools.call("read", **arguments)
    assert (result.status, result.error) == (Status.FAILED, error)


async def test_an_empty_file_says_so(tools):
    tools.put("a")
    result = await tools.call("read", file_path="a")
    assert ("empty" in result.text, result.output, result.facts.total_lines) == (True, "", 0)


async def test_a_name_that_looks_the_same_is_opened_and_a_close_one_is_named(tools):
    tools.put("9\u202fPM.txt", "shot")
    tools.put("client.py")
    assert (await tools.call("read", file_path="9 PM.txt")).text == "1\tshot"
    assert "Did you mean client.py?" in (await tools.call("read", file_path="clients.py")).text
