"""What the file tools tell the model, so that it needs no further call to go on."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.calls import Status
from agentrepl.tools.files import replacement
from agentrepl.tools.files.excerpts import describe_miss, outline

NINE = "".join(f"line {n}\n" for n in range(1, 10))
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")


async def edit(tools, old, new, name="a", **more):
    return await tools.call("edit", file_path=name, old_string=old, new_string=new, **more)


async def write(tools, content="x", name="a"):
    return await tools.call("write", file_path=name, content=content)


async def test_a_unique_match_applies_unread_or_changed_and_shows_the_lines_around(tools):
    path = tools.put("a", NINE)
    result = await edit(tools, "line 1\n", "one\n")
    assert result.text.endswith("now has:\n1\tone\n2\tline 2\n3\tline 3\n4\tline 4")
    assert (await edit(tools, "line 2", "two")).text == "Changed a (+1 -1 lines)."
    path.write_text(path.read_text() + "theirs\n")
    result = await edit(tools, "line 9", "nine", replace_all=True)
    assert "had changed" in result.text and result.text.endswith("9\tnine\n10\ttheirs")
    assert (await write(tools)).error == "read only in part"


async def test_overwriting_and_replacing_everywhere_need_every_line_read(tools):
    path = tools.put("a", NINE)
    assert (await edit(tools, "line", "x", replace_all=True)).error == "not read yet"
    await tools.call("read", file_path="a", offset=5)
    await tools.call("read", file_path="a", limit=1)
    assert "from offset 2" in (await edit(tools, "line", "x", replace_all=True)).text
    assert ((await write(tools)).error, path.read_text()) == ("read only in part", NINE)
    await tools.call("read", file_path="a", offset=2, limit=3)
    assert (await edit(tools, "line", "x", replace_all=True)).status is Status.SUCCEEDED
    assert (await write(tools)).status is Status.SUCCEEDED


async def test_an_edit_tells_nothing_of_a_file_that_may_not_be_read_unasked(tools):
    tools.denied.add(tools.put("a", "KEY=abcdef\n"))
    for guess in ("KEY=abc", "KEY=abcdeg"):
        assert (await edit(tools, guess, "x")).error == "not read yet"


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "kind"),
    [
        ("“a” it’s 1\n", '"a" it\'s 1', '"a" it\'s "2"', '“a” it’s "2"\n', "curly quotes"),
        ("a  \r\nb \r\nc\r\n", "a\nb\nc", "a\nx\nB\nc", "a  \r\nx \r\nB\r\nc\r\n", "trailing"),
        ("a\nb\n", "a \nb ", "a \nc ", "a\nc\n", "trailing spaces"),
        ("x = 'a' \n", "x = ‘a’\n", "y = ‘a’\n", "y = 'a' \n", "curly quotes and trailing"),
    ],
)
async def test_quotes_and_trailing_spaces_are_forgiven_and_kept(
    tools, before, old, new, after, kind
):
    path = tools.put("a", before)
    assert f"differed from the file in {kind}" in (await edit(tools, old, new)).text
    assert path.read_bytes() == after.encode()


@pytest.mark.parametrize(("before", "old"), [("‘a’ ‘a’", "'a'"), ("ab\n", "a "), ("a\n", " \n")])
async def test_a_loose_match_is_never_a_guess(tools, before, old):
    tools.put("a", before)
    assert (await edit(tools, old, "x", replace_all=True)).error == "no match"


TEXTS = st.text("ab '’\t\n", max_size=12)


@settings(max_examples=200)
@given(TEXTS, TEXTS, TEXTS)
def test_a_loose_match_leaves_the_text_around_it_alone(head, middle, tail):
    found = f"<{middle}’>"
    old = "\n".join(line.rstrip() for line in found.replace("’", "'").split("\n"))
    done = replacement.replace(head + found + tail, old, old + "!", everywhere=False)
    assert done.text == f"{head}{found}!{tail}"


SOURCE = "import os\n\ndef total(items):\n    # in cents\n    n = sum(items)\n    return n\xa0+ 1\n"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("def total(items):\n    n = sum(items)", "", "old_string lacks line 4"),
        (
            "    # in cents\n    n = sum(item)",
            "",
            "Line 5 differs from line 2 of old_string in its",
        ),
        ("# in cents\n    check()\n    n = sum(items)", "", "Line 2 of old_string is not in"),
        ("def totals(items)", "def total(items)", "new_string is at line 3"),
        ("return n + 1", "", "it has U+00A0"),
    ],
)
def test_a_miss_shows_the_nearest_block_and_says_what_differs(old, new, said):
    text = describe_miss(SOURCE, old, new)
    assert said in text and "\n5\t    n = sum(items)" in text
    assert describe_miss(SOURCE, "class Elsewhere", "").startswith("Nothing in the file")


def notebook(source):
    cells = [{"cell_type": "code", "source": [each]} for each in ("%time f()", source)]
    return json.dumps({"cells": cells})


@pytest.mark.parametrize(
    ("name", "text", "broken", "place"),
    [
        ("a.py", "x = '\\d'\ny = 1\n", "(1", "line 2"),
        ("a.json", '\ufeff{\r\n"a": 1}', "1,", "line 2"),
        ("tsconfig.json", '{ // c\n"a": "//", "b": 1,\n}', "1 2", "line 2"),
        ("a.toml", "[a]\nb = 1\n", "", "line 2"),
        ("a.yml", "a: !Ref x\n---\nb: 1\n", "c: d", "line 3"),
        ("a.ipynb", notebook("await f(1)"), "(", "cell 2, line 1"),
        pytest.param("run", "#!/bin/sh\necho 1 >ran\n", "; fi", "line 2", marks=needs_bash),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid escape")
async def test_a_new_syntax_error_is_reported_until_it_is_gone(tools, name, text, broken, place):
    assert "Syntax" not in (await write(tools, text.removeprefix("\ufeff"), name)).text
    tools.put(name, text)
    result = await edit(tools, "1", broken, name)
    assert (result.status, result.facts.syntax_error_at) == (Status.SUCCEEDED, place)
    assert f"Syntax error at {place}" in result.text
    await tools.put_and_read(name, (tools.root / name).read_bytes())
    again = await write(tools, (tools.root / name).read_text("utf-8-sig") + "\n", name)
    assert (again.facts.syntax_error_at, (tools.root / "ran").exists()) == (place, False)
    assert "Syntax" not in (await write(tools, text.removeprefix("\ufeff"), name)).text


async def test_a_syntax_error_that_was_there_before_is_not_reported(tools):
    tools.put("a.py", "x = 1\nprint 'old'\n")
    assert "Syntax" not in (await edit(tools, "1", "2", "a.py")).text


async def test_a_syntax_error_quotes_no_line_twice(tools):
    tools.put("a.py", "x = 1\n")
    result = await edit(tools, "1", "(1", "a.py")
    assert result.facts.syntax_error_at and result.text.count("x = (1") == 1


async def test_several_matches_come_with_the_lines_that_tell_them_apart(tools):
    tools.put("a", f"same\n{NINE}same\n")
    text = (await edit(tools, "same", "other")).text
    assert text.endswith("\n1\tsame\n2\tline 1\n3\tline 2\n…\n9\tline 8\n10\tline 9\n11\tsame")


async def test_a_misspelt_folder_is_put_right_where_that_leads_to_a_file(tools):
    tools.put("test/unit/a.py")
    assert "mean test/unit/a.py?" in (await tools.call("read", file_path="tests/unit/a.py")).text
    assert "Use glob" in (await tools.call("read", file_path="tests/unit/b.py")).text


async def test_a_pattern_that_is_no_expression_is_searched_for_as_text(tools):
    tools.put("a", "x.main(a[0], '\\n')\nxymain(a[0]\n")
    result = await tools.call("grep", pattern="x.main(a[0], '\\n")
    assert result.text.endswith("as plain text.]\na\n1:x.main(a[0], '\\n')")
    assert (await tools.call("grep", pattern="absent(")).error.startswith("bad pattern")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "{{- if .A }}\na: 1\n"),
        ("a.json", "[" * 9000 + "]" * 9000),
        ("a.sh", "#!/bin/zsh\n() { a }"),
    ],
    ids=range(3),
)
async def test_what_a_parser_cannot_judge_is_not_called_an_error(tools, name, text):
    assert "Syntax" not in (await write(tools, text, name)).text


async def test_a_read_that_is_cut_outlines_the_rest(tools):
    tools.put(
        "a.py", "def early(): ...\n" + "\n" * 2500 + "class Late(A):\n    async def go(x): ...\n"
    )
    text = (await tools.call("read", file_path="a.py")).text
    assert text.endswith("[An outline of the rest:]\n2502\tclass Late\n2503\t    async def go")
    assert "outline" not in (await tools.call("read", file_path="a.py", limit=5)).text


def test_an_outline_knows_several_languages_and_keeps_the_outer_entries():
    lines = ["func (s *S) Run(", "pub fn go<T>(", "export const f = async (", "static int f(int a)"]
    names = ["func (s *S) Run", "pub fn go", "export const f", "static int f"]
    text = "\n".join([*lines, "    return f(a)", "class of things"])
    assert outline(text, 0, "a") == "\n".join(f"{n}\t{name}" for n, name in enumerate(names, 1))
    assert outline("# A\n```\n# no\n```\n## B\n", 1, "a.md") == "5\t## B"
    many = outline("    def inner():\n" * 500 + "class Last:\n", 0, "a.py")
    assert many.endswith("501\tclass Last\n[And 421 more, which grep can find.]")
