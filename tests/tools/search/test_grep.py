import asyncio
import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.calls import Hit, Status
from agentrepl.tools.search import grep as search_grep
from tests.support.context import ToolContext, until

needs_rg = pytest.mark.skipif(not shutil.which("rg"), reason="rg is not installed")


@pytest.fixture(params=[pytest.param("rg", marks=needs_rg), "python"])
def grep(request, tools, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PATH", "")
    return lambda pattern, **more: tools.call("grep", pattern=pattern, **more)


async def test_hits_come_in_path_order_with_their_spans(tools, grep):
    tools.put("b", "no\r\né hit hit\r\n")
    tools.put("a/z", "Hit")
    result = await grep("hit$|é", **{"-i": True})
    assert result.text == "a/z\n1:Hit\n\nb\n2:é hit hit"
    assert result.facts.hits == (
        Hit("a/z", 1, "Hit", ((0, 3),)),
        Hit("b", 2, "é hit hit", ((0, 1), (6, 9))),
    )
    assert (result.facts.count, result.facts.file_count) == (2, 2)


async def test_only_files_that_belong_are_searched(tools, grep, monkeypatch):
    for name in (".hidden", ".git/config", "ignored/a", "../outside/a", "secret"):
        tools.put(name, "hit\n")
    tools.put(".gitignore", "ignored\n")
    tools.put("binary", b"hit\n\0")
    tools.put("wide", "hit\n".encode("utf-16"))
    tools.denied.add(tools.root / "secret")
    (tools.root / "folder-link").symlink_to("../outside")
    (tools.root / "file-link").symlink_to("../outside/a")
    os.mkfifo(tools.root / "fifo")
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(tools.put("../rgrc", "--invert-match")))
    result = await grep("hit")
    assert ([hit.path for hit in result.facts.hits], result.facts.count) == ([".hidden", "wide"], 2)
    assert (await grep("hit", path="ignored")).text == "ignored/a\n1:hit"
    assert (await grep("hit", path="binary")).error == "binary file"
    assert (await grep("hit", path="fifo")).error == "not a regular file"
    assert (await grep("hit", path="absent")).error == "no such file"


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"glob": "*.py"}, "a.py src/b.py"),
        ({"glob": "*.md,*.{ts,rs}"}, "d.md src/c.rs"),
        ({"glob": "!src"}, "a.py d.md"),
        ({"glob": "src/*.py", "path": "src"}, "src/b.py"),
        ({"type": "rust"}, "src/c.rs"),
        ({"output_mode": "count", "path": "src"}, "src/b.py:2 src/c.rs:2"),
    ],
)
async def test_files_can_be_chosen(tools, grep, arguments, text):
    for name in ("a.py", "src/b.py", "src/c.rs", "d.md"):
        tools.put(name, "x\nx\n")
    result = await grep("x", **{"output_mode": "files_with_matches", **arguments})
    assert result.text.replace("\n", " ") == text


async def test_context_surrounds_each_match(tools, grep):
    tools.put("a", "1\nx\n3\n4\n5\nx\nx\n8\n")
    result = await grep("x", context=1)
    assert result.text == "a\n1-1\n2:x\n3-3\n--\n5-5\n6:x\n7:x\n8-8"
    assert (await grep("3", **{"-A": 1, "-n": False})).text == "a\n:3\n-4"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_a_match_may_span_lines(tools, grep, end):
    tools.put("a", "x\nf(1,\n\n  2)\ny\nf(3)\n".replace("\n", end))
    result = await grep(r"f\(.*?\)", multiline=True)
    assert (result.text, result.facts.count) == ("a\n2:f(1,\n3:\n4:  2)\n6:f(3)", 4)
    assert [hit.spans for hit in result.facts.hits[::2]] == [((0, 4),), ((0, 4),)]
    assert (await grep(r"y\nf", **{"-B": 1})).text == "a\n4-  2)\n5:y\n6:f(3)"


@needs_rg
async def test_a_type_is_one_of_ripgreps_or_an_extension(tools):
    for name in ("Makefile", "src/Dockerfile", "a.exs", "b.odd"):
        tools.put(name, "x")
    kinds = {"make": "Makefile", "docker": "src/Dockerfile", "elixir": "a.exs", "odd": "b.odd"}
    for kind, name in kinds.items():
        assert (await tools.call("grep", pattern="x", type=kind)).text == f"{name}\n1:x"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
async def test_files_that_git_tracks_are_found_though_ignored(tools):
    for name in ("build/deep/kept.py", "build/deep/made.py", "build/made.py", "kept.log", "a.log"):
        tools.put(name, "hit")
    tools.put(".gitignore", "build/\n*.log\n")
    for command in ("init -q", "add -f build/deep/kept.py kept.log"):
        subprocess.run(["git", *command.split()], cwd=tools.root, check=True)
    found = await tools.call("grep", pattern="hit", output_mode="files_with_matches")
    assert found.text == "build/deep/kept.py\nkept.log"
    assert (await tools.call("glob", pattern="*.py")).text == "build/deep/kept.py"


async def test_many_matches_are_counted_and_paged(tools, grep):
    tools.put("a", "x\n" * 3)
    tools.put("b", "x\n" * 5000)
    result = await grep("x", offset=2, head_limit=2)
    assert result.text.startswith("a\n3:x\n\nb\n1:x\n[3-4 of 5,003 matches.")
    assert "offset 4" in result.text
    tools.put("b", ("x" * 400 + "\n") * 5000)
    assert len((await grep("x", head_limit=0)).text) < 31_000


async def test_a_long_line_keeps_the_text_around_the_hit(tools, grep):
    tools.put("app.min.js", "a;" * 750_000 + "needle()" + "b;" * 750_000)
    (hit,) = (await grep("needle")).facts.hits
    assert "a;needle()b;" in hit.text
    assert "clipped" in hit.text
    assert len(hit.text) < 600
    assert [hit.text[start:end] for start, end in hit.spans] == ["needle"]
    tools.put("dense", "a;" * 100_000 + "\na\n")
    dense, short = (await grep("a", path="dense")).facts.hits
    assert dense.spans == tuple((at, at + 1) for at in range(0, 100, 2))
    assert short == Hit("dense", 2, "a", ((0, 1),))


@pytest.mark.parametrize("pattern", [" {", r"(?<=f)\(", "[[:punct:]]", "--", r"[^\n]\\n"])
async def test_patterns_that_a_model_tries_work(tools, grep, pattern):
    tools.put("a", r"f() { -- \n")
    assert (await grep(pattern)).facts.count == 1


async def test_a_bad_pattern_says_what_to_do(tools, grep):
    tools.put("a", "f(x)")
    result = await grep("g(")
    assert (result.status, "backslash" in result.text) == (Status.FAILED, True)
    assert (await grep("absent")).text == "No matches."


async def test_a_pattern_that_never_finishes_can_be_cancelled_and_times_out(tools, monkeypatch):
    monkeypatch.setenv("PATH", "")
    tools.put("a", "a" * 80 + "!")
    call = asyncio.create_task(tools.call("grep", pattern="(a+)+$"))
    await until(lambda: tools.started)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: tools.started[0].exit)
    monkeypatch.setattr(search_grep, "TIMEOUT_SECONDS", 0.2)
    assert (await tools.call("grep", pattern="(a+)+$")).error == "timed out after 0.2s"


TEXTS = st.lists(st.sampled_from([*"aabAé1 \n\n", "\r\n"]), max_size=25).map("".join)
ATOMS = st.sampled_from(["a", "b+", "É", ".", r"\w+", r"\d", "[ab]*", "(a|b)", r"\s", "[^a]", "a?"])
PATTERNS = st.tuples(
    st.sampled_from(["", "^", r"\b"]),
    st.lists(ATOMS, max_size=3).map("".join),
    st.sampled_from(["", "$"]),
).map("".join)
OPTIONS = st.fixed_dictionaries(
    {"-i": st.booleans()},
    optional=dict.fromkeys(["-A", "-B", "head_limit", "offset"], st.integers(0, 3)),
)


@needs_rg
@settings(max_examples=25)  # each starts two interpreters
@given(st.tuples(TEXTS, TEXTS), PATTERNS.filter(bool), OPTIONS)
async def test_rg_and_python_give_the_same_results(tmp_path, texts, pattern, options):
    tools = ToolContext(tmp_path)
    for name, text in zip(("a", "b/c"), texts, strict=True):
        tools.put(name, text)
    with_rg = await tools.call("grep", pattern=pattern, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        assert await tools.call("grep", pattern=pattern, **options) == with_rg


async def test_an_rg_in_the_workspace_is_never_run(tools, monkeypatch):
    tools.put("bin/rg", "#!/bin/sh\n: >ran\n").chmod(0o755)
    tools.put("a", "hit\n")
    monkeypatch.setenv("PATH", f"{tools.root}/bin:{os.environ['PATH']}")
    assert (await tools.call("grep", pattern="hit")).text == "a\n1:hit"
    assert not (tools.root / "ran").exists()


@pytest.mark.parametrize("passes_through_workspace", [False, True])
async def test_a_shim_for_rg_is_started_under_that_name(
    tools, monkeypatch, tmp_path_factory, passes_through_workspace
):
    shims = tmp_path_factory.mktemp("shims")
    (shims / "manager").write_text(f'#!/bin/sh\necho "${{0##*/}}" >>{shims}/names\nexit 1\n')
    (shims / "manager").chmod(0o755)
    (tools.root / "hop").symlink_to(shims / "manager")
    (shims / "rg").symlink_to(tools.root / "hop" if passes_through_workspace else "manager")
    (shims / "names").touch()
    tools.put("a", "hit\n")
    monkeypatch.setenv("PATH", f"{shims}:{os.environ['PATH']}")
    await tools.call("grep", pattern="hit")
    names = set((shims / "names").read_text().split())
    assert names == (set() if passes_through_workspace else {"rg"})
