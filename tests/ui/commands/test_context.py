"""`/compact` and `/context`, typed into the plain layout."""

import re
import subprocess

from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import COMMAND


def converse(folder, typed, *flags):
    argv = [COMMAND, "--plain", *flags]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(argv, cwd=folder, input=typed, **streams).stdout


def test_context_shows_what_fills_the_window_and_compact_empties_it(tmp_path, monkeypatch):
    (tmp_path / "big.txt").write_text("a line of text\n" * 1500)
    (tmp_path / "small.txt").write_text("one\n")
    reads = [Use("read", {"file_path": name}) for name in ("small.txt", "big.txt")]
    counted = Reply("Read.", usage={"input_tokens": 49_970})
    with MockApi(Reply(*reads), counted, Reply("THE SUMMARY"), Reply("Back.")) as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        typed = "/compact\n/context\nhi\n/context\n/compact the big one\n/context\n/compact\n"
        out = converse(tmp_path, typed)
        converse(tmp_path, "again\n", "-c")
    empty, before, after = out.split("Context")
    assert "nothing to compact" in empty
    assert "Nothing has been sent" in empty
    assert "About 50,000 of 1,000,000 tokens (5%). It compacts at 900,000." in before
    assert "Estimates by size, scaled to the API's last count." in before
    kinds = before[before.index("kind") : before.index("largest results")]
    counts = [int(n.replace(",", "")) for n in re.findall(r"([\d,]+) +<?\d+%", kinds)]
    assert abs(sum(counts) - 50_000) <= len(counts)
    assert before.index("read big.txt") < before.index("read small.txt")
    assert re.search(r"summary +\d+", after)
    assert "tokens (<1%)" in after
    assert " 0%" not in out
    assert "big.txt" not in after
    assert "nothing to compact" in after
    assert "the big one" in str(api.requests[2]["messages"][-1])
    resumed, kept, _ = api.requests[3]["messages"]
    assert kept["content"][0]["text"] == "Read."
    assert "THE SUMMARY" in resumed["content"][0]["text"]


def test_numbers_leave_results_out_and_cost_names_the_miss(tmp_path, monkeypatch):
    commands = [Use("bash", {"command": f"echo {n}00{n}"}) for n in (1, 2, 3)]
    written = {"input_tokens": 0, "cache_creation_input_tokens": 10_000}
    read = {"input_tokens": 0, "cache_read_input_tokens": 10_000}
    replies = (
        Reply(*commands, usage=written),
        Reply("Ran.", usage=read),
        Reply("Ok.", usage=written),
    )
    with MockApi(*replies) as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        out = converse(tmp_path, "hi\n/context 1-3\n/context 2\n/context 4\n/context two\n")
        resumed = converse(tmp_path, "on\n/context\n/cost\n", "-c")
    for said in ("Left 3 results out", "Put 1 result back", "no call 4", "numbers of calls"):
        assert said in out
    results = [block["content"] for block in api.requests[2]["messages"][2]["content"]]
    assert ["left this result out" in each for each in results] == [True, False, True]
    assert re.findall(r"(\d) +[\d,]+ +not in context +bash", resumed) == ["1", "3"]
    assert "Cache hit rate: 33% of input tokens, with 1 miss." in resumed
    assert re.search(r"leaving out or putting back +10,000", resumed)
