import subprocess
import sys
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.view.text.blocks import Code, Markdown
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.markdown import chunks, document
from agentrepl.view.text.markdown.document import code_blocks
from tests.view.text.drawn import LOOK, all_lines, all_source, lines_of, shown, styled_as

ANSWER = """

# Title


Some **bold
across** and `code`, <b>HTML</b>, ~~old~~, a [link](https://a.example/é).

1. An item that is long enough to wrap around
   - nested
   - [x] done
   - [ ] to do

   ```py
   return 1
   ```
2. Second

> Quoted
>
> - again

---

"""
TABLE = """\
| Name | Count | Notes |
|---|--:|---|
| 日本語 | 1 | a note that is fairly long |
| `a|b` | 200 | ok | extra |
"""


def test_an_answer_reads_calmly():
    assert shown(Markdown(ANSWER), 36) == [
        "Title",
        "",
        "Some bold",
        "across and code, <b>HTML</b>, old, a",
        "link (https://a.example/é).",
        "",
        "1. An item that is long enough to",
        "   wrap around",
        "   ◦ nested",
        "   ✓ done",
        "   ○ to do",
        "",
        "     return 1",
        "2. Second",
        "",
        "│ Quoted",
        "│",
        "│ • again",
        "",
        "─" * 36,
    ]


@pytest.mark.parametrize(
    ("role", "texts"),
    [
        ("heading", ["Title"]),
        ("strong", ["bold", "across"]),
        ("code.inline", ["code"]),
        ("strike", ["old"]),
        ("link", ["link"]),
        ("code.keyword", ["return"]),
        ("quote", ["Quoted", "again"]),
    ],
)
def test_markup_becomes_roles(role, texts):
    assert styled_as(lines_of(Markdown(ANSWER)), f"class:{role}") == texts


def test_a_name_between_double_underscores_keeps_them():
    text = Markdown("See pkg/__init__.py, **__init_subclass__** and __two words__.")
    assert shown(text) == ["See pkg/__init__.py, __init_subclass__ and two words."]
    assert styled_as(lines_of(text), "class:strong") == ["__init_subclass__two words"]


def test_a_table_is_aligned_and_loses_no_cell():
    assert shown(Markdown(TABLE)) == [
        "Name    Count  Notes",
        "──────  ─────  ──────────────────────────",
        "日本語      1  a note that is fairly long",
        "a|b       200  ok | extra",
    ]


def test_a_table_wraps_its_widest_column_to_fit():
    assert shown(Markdown(TABLE), 30)[2:] == [
        "日本語      1  a note that is",
        "               fairly long",
        "",
        "a|b       200  ok | extra",
    ]


def test_a_table_that_cannot_fit_labels_each_cell():
    assert shown(Markdown(TABLE), 20)[2:7] == [
        "Name: 日本語",
        "Count: 1",
        "Notes: a note that",
        "  is fairly long",
        "",
    ]


def test_code_blocks_come_out_as_they_were_written():
    assert code_blocks(f"{ANSWER}~~~sh title\n\tls\nopen") == [
        Code("return 1", "py"),
        Code("\tls\nopen", "sh"),
    ]


def test_a_source_that_did_not_grow_from_the_previous_is_drawn_afresh():
    previous = lay_out(Markdown(ANSWER), 40, LOOK)
    block = Markdown(TABLE * 9)
    assert lines_of(block, 40, previous=previous) == lines_of(block, 40)


LINES = st.sampled_from(
    [
        *["", "", "", "text", "**a", "b** `c", "# head", "---", "===", "-", "#no", "\xa0", "a\r"],
        *["- item", "  - inner", "1. one", "2) two", "   more", "- [ ] task", "* a|b", "    code"],
        *["> quote", ">", "> ```", "> a|b", "> -|-", "```", "```py", "  ```", "~~~", "\t"],
        *["a|b", "-|-", "|a|b|\n|-|-:|", "|wide cell|2|", '"""', "long " * 450, "日" * 40],
        *[
            "- ```",
            "   ```",
            "  text",
            "  a|b",
            "  -|-",
            "> - a",
            ">   ```",
            ">   b",
            "- > c",
            "  > d",
        ],
        *[
            "-\tx",
            "-     y",
            "  [x] z",
            "10. ten",
            "    - deep",
            "      ```",
            " ```",
            "- - e",
            "+ 7",
            "- [a](b)",
            "- ~~s~~",
            "- 1. ```",
            "12",
            "\r",
        ],
    ]
)


@settings(max_examples=120)
@given(st.lists(LINES, max_size=24), st.lists(st.integers(1, 12), min_size=1), st.integers(8, 60))
def test_streamed_in_any_pieces_equals_drawn_at_once(lines, steps, width):
    source, sheet, done = "\n".join(lines), None, 0
    while done < len(source):
        done += steps[done % len(steps)] * (40 if source.startswith("long", done // 5 * 5) else 1)
        sheet = lay_out(Markdown(source[:done], is_growing=True), width, LOOK, previous=sheet)
        if len(sheet):
            sheet.lines(len(sheet) - 1)
    sheet = lay_out(Markdown(source), width, LOOK, previous=sheet)
    assert all_lines(sheet) == lines_of(Markdown(source), width)
    assert all_source(sheet) == (source if len(sheet) else "")


@settings(max_examples=100)
@given(st.lists(LINES, max_size=40), st.floats(0, 1), st.integers(8, 60))
def test_cut_into_chunks_equals_drawn_in_one_piece(lines, seen, width):
    source = "\n".join(lines)
    with patch.object(chunks, "CHUNK_CHARACTERS", 1):
        start = lay_out(Markdown(source[: int(len(source) * seen)]), 30, LOOK)
        sheets = [lay_out(Markdown(source), width, LOOK, previous=each) for each in (None, start)]
    with patch.object(chunks, "CHUNK_CHARACTERS", len(source)):
        whole = lines_of(Markdown(source), width)
    for sheet in sheets:
        assert all_lines(sheet) == whole
        assert all_source(sheet) == (source if len(sheet) else "")


@pytest.fixture
def parsed(monkeypatch):
    texts, tokens = [], document.block_tokens
    monkeypatch.setattr(document, "block_tokens", lambda t: texts.append(t) or tokens(t))
    return texts


def test_a_long_answer_is_parsed_only_where_it_is_looked_at(parsed):
    sheet = lay_out(Markdown(ANSWER * 2000), 36, LOOK)
    assert sheet.lines(0)[0] == lines_of(Markdown(ANSWER), 36)[0]
    assert sheet.source(len(sheet) // 2) in ANSWER * 2
    assert sum(map(len, parsed)) < 15_000


HEADINGS = "| n | name |\n|--:|---|\n"
LONG_BLOCKS = [
    ("", "{}. item\n"),
    ("", "- [x] ~~{}~~\n"),
    ("", "+ [a](/{})\n"),
    (HEADINGS, "| {0} | **日本** `{0}` |\n"),
    ("n | name\r\n-|-\r\n", "{0} | a\r\n"),
]


def repeated(unit, count):
    return "".join(map(unit.format, range(1, count + 1)))


@pytest.mark.parametrize(("head", "unit"), LONG_BLOCKS)
def test_a_giant_list_or_table_is_parsed_only_where_it_is_looked_at(head, unit, parsed):
    sheet = lay_out(Markdown(head + repeated(unit, 20_000)), 60, LOOK)
    assert "20000" in plain(sheet.lines(len(sheet) - 1)[0])
    assert sheet.lines(0)
    assert sum(map(len, parsed)) < 15_000


@pytest.mark.parametrize(("head", "unit"), [*LONG_BLOCKS, ("|a|b|\n|-|\n", "|{}|\n")])
@pytest.mark.parametrize("around", ["\n{}", "# A\n{0}\n\n{0}\n```\n\n{0}\n```\nEnd"])
def test_a_long_list_or_table_looks_as_it_does_in_one_piece(head, unit, around):
    source = around.format(head + repeated(unit, 120))
    with patch.object(chunks, "CHUNK_CHARACTERS", len(source)):
        whole, longer = (lines_of(Markdown(each), 40) for each in (source, f"{source}|0|\n"))
    with (
        patch.multiple(chunks, CHUNK_CHARACTERS=99),
        patch.multiple(chunks, _LONG_LIST_CHARACTERS=99),
    ):
        sheet = lay_out(Markdown(source), 40, LOOK, previous=lay_out(Markdown(source), 9, LOOK))
    assert (all_lines(sheet), all_source(sheet)) == (whole, source)
    assert lines_of(Markdown(f"{source}|0|\n"), 40, previous=sheet) == longer


def test_text_without_markup_needs_no_parser():
    script = """
import sys
from agentrepl.view.text.blocks import Markdown
from agentrepl.view.text.sheet import Look
from agentrepl.view.text.layout import lay_out
sheet = lay_out(Markdown("Done: load_all is 2 < 3 & [ok].\\n\\n3 tests pass."), 80, Look())
print([sheet.lines(part) for part in range(len(sheet))][2], "markdown_it" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[[('', '3 tests pass.')]] False\n"


@pytest.mark.parametrize(
    ("source", "as_if"),
    [
        ("a **bo", "a **bo**"),
        ("a **bold ", "a **bold**"),
        ("a **bold*", "a **bold**"),
        ("a **", "a"),
        ("see [it](https://a.b/c", "see [it](https://a.b/c)"),
        ("**[it](", "**[it]()**"),
        *[(same, same) for same in ["calls[0](x", "`[a](b`", "[a](b c"]],
        ("a *", "a"),
        ("a `", "a"),
        ("a `co**", "a `co**`"),
        ("a ``b`c`", "a ``b`c``"),
        ("**a `b", "**a `b`**"),
        ("- **a\n  b", "- **a\n  b**"),
        ("# a ***b", "# a ***b***"),
        *[(same, same) for same in ["2**3", "a ** b", "*a*", "`**` b", "\\`a", "**a\n\nb"]],
        *[(same, same) for same in ["**a** b", "```\n**a", "**a\n\n", "**a *b***"]],
    ],
)
def test_open_markup_is_drawn_closed_while_it_streams(source, as_if):
    assert lines_of(Markdown(source, is_growing=True)) == lines_of(Markdown(as_if))


def test_markup_that_was_never_closed_shows_in_the_end():
    growing = lay_out(Markdown("a **b", is_growing=True), 80, LOOK)
    assert styled_as(all_lines(growing), "class:strong") == ["b"]
    assert shown(Markdown("a **b"), previous=growing) == ["a **b"]


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "## Part {}\n\nSome *text*.\n\n"),
        ("```python\n", 'value = """{}\n"""\n'),
        ("|a|b|\n|-|-|\n", "|{}|**x**|\n"),
        ("", "- item {}\n"),
        ("", "*line* {} of one paragraph\n"),
        ("1. Run:\n\n   ```sh\n", "   echo {}\n"),
        ("> ```\n", "> {}\n"),
        ("- [x] a\n\n  |a|b|\n  |-|-|\n", "  |{}|x|\n"),
        ("- a\n  - b\n", "    - `int | None` {}\n"),
        ("", "> line {} of one paragraph\n"),
        ("", "    indented {}\n"),
    ],
)
def test_a_delta_parses_only_the_last_lines(head, unit, parsed):
    source, sheet = head, None
    for number in range(150):
        source += unit.format(number)
        sheet = lay_out(Markdown(source), 60, LOOK, previous=sheet)
    assert len(parsed[-1]) < 150
    assert all_lines(sheet) == lines_of(Markdown(source), 60)
    assert lines_of(Markdown(source), 20, previous=sheet) == lines_of(Markdown(source), 20)
