import json
import tracemalloc

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentrepl.core.calls import ChangeKind, FileChange, Hunk, Result, Status
from agentrepl.tools.shell.bash import MAX_TIMEOUT_MS
from agentrepl.view.formatters.registry import FORMATTERS, Registry
from agentrepl.view.formatters.view import Keep
from agentrepl.view.text.blocks import Code, Diff, Location, Output
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import SAMPLES, ended, failed, running, streaming

view_of = Registry().view

HEADERS = {
    "read": "Read File | src/client.py | 6 lines",
    "read_range": "Read File | src/client.py | lines 103-108 of 412",
    "read_empty": "Read File | src/__init__.py | empty",
    "read_failed": "Read File | src/retry.py",
    "read_image": "Read File | docs/screen.png | PNG · 1280x720 · 184 KB",
    "read_pdf": "Read File | docs/spec.pdf | PDF · pages 1-5 of 42 · 2.3 MB",
    "read_imported": "Read File | src/client.py | lines 9-10",
    "write_created": "Write File | src/limits.py | created, 14 lines",
    "write_imported": "Write File | src/client.py | 6 lines",
    "edit": "Edit File | src/client.py | +1 −1",
    "edit_confirming": "Edit File | src/client.py",
    "multi_edit": "Multi-Edit File | src/client.py | +1 −2 · 2 edits",
    "apply_patch": "Multi-Edit File | src/client.py +2 more | +3 −1 in 3 files",
    "bash_failed": "Run Command | pytest -q tests/test_retry.py | exit 1",
    "bash_running": "Run Command | pytest -q tests/test_retry.py | timeout 30s",
    "bash_background": "Run Command | npm run dev | background job1",
    "bash_imported": "Run Command | ls | wc -l",
    "bash_output": "Check Output | job1 | left running",
    "bash_kill": "Stop Command | job1",
    "grep": 'Search Files | "backoff" in src (*.py) | 3 matches in 2 files',
    "grep_nothing": 'Search Files | "TODO" | no matches',
    "glob": "Find Files | tests/**/*retry* | 2 files",
    "list_dir": "List Folder | src | 3 entries",
    "todos": "Update Todos | Injecting the jitter | 1 of 4 done",
    "web_fetch": "Fetch URL | https://example.com/retries | HTTP 200 · 18 KB",
    "web_search": 'Web Search | "exponential backoff jitter" | 2 results',
    "code_execution": "Run Code | from sympy import primerange … | python · exit 0",
    "code_execution_bash": "Run Code | cat a.csv | bash · exit 1",
    "code_execution_editor": "Write Remote File | /tmp/primes.py | 3 lines",
    "agent_call": "Search | 'retry' within ./",
    "ask_user": "Question | Which port? | 8080",
    "task": "Task | Find every retry loop | 7 calls",
    "mcp": "Create Issue | owner: acme, repo: shop, title: Retry test is flaky, +1 more | github",
}


@pytest.mark.parametrize("name", HEADERS)
def test_header(name):
    view = view_of(SAMPLES[name])
    lines = (view.title, view.argument, view.summary)
    assert " | ".join(plain(line) for line in lines if line) == HEADERS[name]


def test_the_samples_cover_every_formatter_and_status():
    assert {f.names[0] for f in FORMATTERS} <= {call.name for call in SAMPLES.values()}
    assert {call.status for call in SAMPLES.values()} == set(Status)


@pytest.mark.parametrize("status", [Status.FAILED, Status.BLOCKED, Status.CANCELLED])
@pytest.mark.parametrize("name", ["write_created", "edit", "multi_edit", "apply_patch", "todos"])
def test_a_call_that_did_not_succeed_claims_no_change(name, status):
    result = Result(status, "the long cause", SAMPLES[name].facts, error="the cause")
    view = view_of(evolve(SAMPLES[name], status=status, result=result))
    assert not view.summary
    assert not (view.body if view.preview is None else view.preview)
    assert not any("cause" in block.source for block in view.body)


def test_a_read_loses_another_agents_numbers_and_notes():
    assert view_of(SAMPLES["read_imported"]).body == [
        Code("import json\nimport time", path="src/client.py", first_line=9)
    ]
    text = "a\nb\n\n[9 more lines in file. Use offset=7 to continue]"
    view = view_of(ended("read", {"path": "f", "offset": 5}, text))
    assert (plain(view.summary), view.body[0].source) == ("lines 5-6", "a\nb")


def test_a_file_that_starts_its_lines_with_numbers_keeps_them():
    table = "1\tapple\n2\tpear\n"
    ours = ended("read", {"file_path": "a.tsv"}, "", output=table)
    numbered = ended("Read", {"file_path": "a.tsv"}, "1\t1\tapple\n2\t2\tpear\n")
    unnumbered = ended("read_file", {"file_path": "a.tsv"}, table)
    assert [view_of(call).body[0].source for call in (ours, numbered, unnumbered)] == [table] * 3


def test_a_streaming_write_previews_its_newest_lines_with_their_numbers():
    content = "".join(f"line {number}\n" for number in range(1, 50_001)) + "li"
    view = view_of(streaming("write", {"file_path": "a.txt", "content": content}))
    assert view.preview[0].source.split("\n")[::9] == ["line 49992", "li"]
    assert (view.preview[0].first_line, view.total_lines) == (49_992, 50_001)


def test_an_edit_points_at_its_first_changed_line():
    assert view_of(SAMPLES["edit"]).location == Location("src/client.py", 105)


@given(*[st.lists(st.sampled_from("abc"), max_size=30)] * 2)
def test_a_diff_made_from_arguments_accounts_for_every_line(old, new):
    old_text, new_text = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
    arguments = {"file_path": "f", "old_string": old_text, "new_string": new_text}
    hunks = [
        hunk for block in view_of(ended("Edit", arguments)).body for hunk in block.change.hunks
    ]
    lines = [line for hunk in hunks for line in hunk.lines]
    assert bool(lines) == (old != new)
    assert all(hunk.old_start is hunk.new_start is None for hunk in hunks)
    for letter in "abc":
        gained = lines.count(f"+{letter}") - lines.count(f"-{letter}")
        assert gained == new.count(letter) - old.count(letter)


def test_a_patch_becomes_a_named_diff_for_each_file():
    body = view_of(SAMPLES["apply_patch"]).body
    names = [block.source for block in body if not isinstance(block, Diff)]
    assert names == ["src/client.py", "src/jitter.py  created", "src/old.py  deleted"]
    hunk = Hunk(0, 1, ("+def jitter():", "+    return 0.5"))
    assert body[3] == Diff(FileChange("src/jitter.py", (hunk,), ChangeKind.CREATED))


def test_a_command_keeps_its_ends_when_done_and_otherwise_its_tail():
    views = [view_of(SAMPLES[name]) for name in ("bash", "bash_failed", "bash_running")]
    assert [view.keep for view in views] == [Keep.ENDS, Keep.TAIL, Keep.TAIL]
    assert [view.total_lines for view in views] == [10, 12, 41]
    assert "assert 2.4 < 2" in views[1].body[0].source
    assert plain(views[0].details) == "CPU 1.4s · peak memory 58 MB"


def test_cut_output_opens_from_its_file():
    view = view_of(ended("bash", {"command": "seq"}, output="1\n9", output_file="/all"))
    assert view.body == [Output("1\n9", "/all")]


def test_a_failure_from_a_log_without_exit_codes_previews_its_tail():
    view = view_of(failed("Bash", {"command": "make"}, "compiling\nno rule"))
    assert (view.preview, view.keep) == ([Output("compiling\nno rule")], Keep.TAIL)


def test_why_a_command_never_ran_is_not_its_output():
    assert not view_of(SAMPLES["bash_blocked"]).body
    assert not view_of(failed("bash", {"command": "ls"}, "Not run.", error="folder gone")).body


def test_the_timeout_shown_is_the_one_enforced():
    view = view_of(running("bash", {"command": "make", "timeout": MAX_TIMEOUT_MS * 3}))
    assert plain(view.summary) == f"timeout {MAX_TIMEOUT_MS // 60_000}m"


def test_hits_are_grouped_marked_and_located():
    [block] = view_of(SAMPLES["grep"]).body
    assert block.source.split("\n")[::2] == [
        "src/client.py",
        "  104      for attempt in range(tries):",
        "src/timing.py",
    ]
    marked = [text for line in block.lines for style, text in line if style == "class:hit"]
    assert marked == ["backoff"] * 3
    assert block.locations[3] == Location("src/client.py", 105)


def test_matches_beyond_the_listed_ones_are_counted():
    call = ended("grep", {"pattern": "backoff"}, hits=SAMPLES["grep"].facts.hits, count=10)
    assert view_of(call).body[0].source.endswith("\n7 more matches not listed")


def test_a_listed_entry_leads_to_its_file():
    assert view_of(SAMPLES["list_dir"]).body[0].locations[1] == Location("src/client.py")


def test_a_count_that_stopped_at_a_limit_says_so():
    call = ended("glob", {"pattern": "*"}, count=1000, is_partial=True)
    assert plain(view_of(call).summary) == "1,000+ files"


def test_todos_are_grouped_and_their_text_is_not_taken_for_markup():
    todos = [
        {"step": "1. Tidy *.py and __init__.py in my_pkg <b>", "status": "completed"},
        {"step": "# Call `a_*b`", "status": "in_progress"},
    ]
    source = view_of(ended("update_plan", {"plan": todos})).body[0].source
    html = MarkdownIt().enable("strikethrough").render(source)
    assert "<li>[ ] <strong># Call <code>a_*b</code></strong> (in progress)</li>" in html
    assert "<s>1. Tidy *.py and __init__.py in my_pkg &lt;b&gt;</s>" in html
    assert html.index("in progress") < html.index("[x]")


def test_the_default_view_opens_to_all_arguments_and_the_result_as_json():
    arguments, result = (b for b in view_of(SAMPLES["mcp"]).body if isinstance(b, Code))
    assert json.loads(arguments.source) == SAMPLES["mcp"].arguments
    assert result == Code('{\n  "number": 41,\n  "state": "open"\n}', "json")


@pytest.mark.parametrize("line", ["     1→x\n", '["a",1],'])
def test_a_huge_result_is_passed_on_whole_and_never_taken_apart(line):
    text = line * (5_000_000 // len(line))
    for call in SAMPLES.values():
        for output in (None, text):
            if call.status is Status.SUCCEEDED:
                huge = evolve(call, result=evolve(call.result, text=text, output=output))
                tracemalloc.start()
                view_of(huge)
                peak_bytes = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                assert peak_bytes < 500_000, call.id
