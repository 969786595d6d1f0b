import os
import subprocess
import sys
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.tools.search import glob
from tests.support.context import ToolContext

FILES = [".env", "a.py", "app/[id]/p.tsx", "src/b.py", "src/deep/c.py", "src/deep/d.ts"]


async def found(tools, pattern, **more):
    return (await tools.call("glob", pattern=pattern, **more)).output.splitlines()


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("**", FILES),
        ("*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("./*.py", ["a.py"]),
        ("src/*", ["src/b.py"]),
        ("src/**/*.{ts,tsx}", ["src/deep/d.ts"]),
        ("{a.py,src/b.py}", ["a.py", "src/b.py"]),
        ("**/deep/[^d].p?", ["src/deep/c.py"]),
        ("app/[id]/*", ["app/[id]/p.tsx"]),
        ("deep/", ["src/deep/"]),
        ("./*/", ["app/", "src/"]),
        ("absent/*.py", []),
        ("*/../../*", []),
        ("node_modules/x/*.js", ["node_modules/x/i.js"]),
    ],
)
async def test_glob_finds_what_the_pattern_means(tools, pattern, paths):
    for name in [*FILES, ".git/config.py", "node_modules/x/i.js"]:
        tools.put(name)
    tools.put(".git/info/exclude", "node_modules\n")
    assert await found(tools, pattern) == paths


async def test_ignore_files_hold_outside_git_and_from_above(tools):
    tools.put(".gitignore", "*.log\n/src/gen\n")
    tools.put("src/.ignore", "!keep.log\n")
    for name in ("src/a.log", "src/keep.log", "src/gen/x", "src/lib/gen/y"):
        tools.put(name)
    assert await found(tools, "*", path="src") == ["src/.ignore", "src/keep.log", "src/lib/gen/y"]


RULES = st.tuples(
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "/"]),
    st.lists(
        st.sampled_from(["a", "b", "*", "**", "*.x", "?", "[ab]"]), min_size=1, max_size=3
    ).map("/".join),
    st.sampled_from(["", "/"]),
).map("".join)


@settings(max_examples=150)
@given(st.lists(RULES, max_size=4), st.lists(RULES, max_size=2))
async def test_ignore_files_hide_what_git_hides(tmp_path, outer, inner):
    tools = ToolContext(tmp_path)
    if not (tmp_path / ".git").exists():
        subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
        for name in ("f.x", "a/b", "a/f.x", "a/a/b", "a/a/a/f.x", "b/a", "b/b/f.x"):
            tools.put(name)
    tools.put(".gitignore", "\n".join(outer))
    tools.put("a/.gitignore", "\n".join(inner))
    by_git = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path)
    assert sorted(await found(tools, "*")) == sorted(by_git.decode().splitlines())


async def test_links_are_listed_and_not_followed(tools):
    outside = tempfile.mkdtemp(dir=tools.root.parent)
    ToolContext(outside).put("secret.py")
    (tools.root / "out").symlink_to(outside)
    assert await found(tools, "**") == ["out"]
    assert await found(tools, "*/*.py") == []
    assert (await tools.call("list_dir")).text == f"out -> {outside}"


async def test_list_dir_marks_folders_and_leaves_out_what_may_not_be_read(tools):
    tools.put("src/sub/x")
    tools.put("src/.hidden")
    tools.denied.add(tools.put("src/secret"))
    result = await tools.call("list_dir", path="src")
    assert (result.output, result.facts.count) == ("src/.hidden\nsrc/sub/", 2)
    assert result.text.startswith(".hidden\nsub/\n[1 more left out")
    assert await found(tools, "secret") == []
    assert (await tools.call("list_dir", path="absent")).error == "no such file"
    assert (await tools.call("glob", pattern="*", path="absent")).error == "no such file"


async def test_a_long_listing_is_bounded(tools, monkeypatch):
    monkeypatch.setattr(glob, "MAX_FOUND", 150)
    for number in range(160):
        tools.put(f"{number:0200}")
    result = await tools.call("glob", pattern="*")
    assert (result.facts.count, result.facts.is_partial) == (150, True)
    assert "The first 100 of over 150" in result.text


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such a name")
async def test_a_name_that_is_not_utf8_is_valid_text_and_can_be_read(tools):
    tools.put(os.fsdecode(b"r\xe9s.txt"), "inside")
    assert await found(tools, "*.txt") == ["r\ufffds.txt"]
    assert (await tools.call("list_dir")).text == "r\ufffds.txt"
    assert (await tools.call("grep", pattern="in")).text == "r\ufffds.txt\n1:inside"
    assert (await tools.call("read", file_path="r\ufffds.txt")).text == "1\tinside"
