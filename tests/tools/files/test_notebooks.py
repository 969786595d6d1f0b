"""A notebook is edited by the text of its cells, and the rest of its bytes stay."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

LAYOUTS = {
    "jupyter": lambda book: json.dumps(book, indent=1, ensure_ascii=False) + "\n",
    "escaped": lambda book: json.dumps(book, indent=2),
    "one line": lambda book: json.dumps(book, ensure_ascii=False),
    "windows": lambda book: "\ufeff" + json.dumps(book, indent="\t").replace("\n", "\r\n"),
}


def notebook(*sources):
    outputs = [{"output_type": "stream", "text": ["rate = 1\n", "printed"]}]
    cells = [{"cell_type": "code", "outputs": outputs, "source": each} for each in sources]
    return {"metadata": {"source": "rate = 1", "by": "Zoë"}, "cells": cells, "nbformat": 4}


async def edit(tools, old, new, **more):
    return await tools.call("edit", file_path="a.ipynb", old_string=old, new_string=new, **more)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (["rate = 1"], "rate = 1", "rate = 1\nn = 2", ["rate = 1\n", "n = 2"]),
        ("rate = 1\nx", "rate = 1", 'a = "é"\nb', 'a = "é"\nb\nx'),
        (['p("\\n")\n', "\tq\n", "r"], '"\\n")\n\tq', "é)", ["p(é)\n", "r"]),
        (["a\r\n", "b"], "a\nb", "a\nc\nb", ["a\r\n", "c\r\n", "b"]),
        (["all"], "all", "", []),
    ],
)
async def test_the_cell_alone_changes(tools, layout, before, old, new, after):
    path = await tools.put_and_read("a.ipynb", layout(notebook([], before, ["z"])))
    assert (await edit(tools, old, new)).error == ""
    assert path.read_bytes().decode() == layout(notebook([], after, ["z"]))


@given(st.text(), st.text())
async def test_any_text_can_be_put_in_a_cell(tools, around, new):
    source = f"{around}<old>{around}".replace("\r", "")
    path = await tools.put_and_read("a.ipynb", json.dumps(notebook(source.splitlines(True))))
    await edit(tools, "<old>", new)
    assert "".join(json.loads(path.read_bytes())["cells"][0]["source"]) == source.replace(
        "<old>", new
    )


async def test_lines_and_numbers_keep_their_spelling(tools):
    text = r'{"cells":[{"cell_type":"code","n":1.0E2,"source":["\u003ca\/\n","b"]}]}'
    path = await tools.put_and_read("a.ipynb", text)
    await edit(tools, "b", "c\nd")
    assert path.read_text() == text.replace('"b"', r'"c\n","d"')


async def test_several_cells_are_named_or_all_changed(tools):
    path = await tools.put_and_read("a.ipynb", json.dumps(notebook(["k k"], ["y"], ["k"])))
    assert "2 cells (1, 3)" in (await edit(tools, "k", "j")).text
    assert "3 places" in (await edit(tools, "k", "j", replace_all=True)).text
    edits = [{"old_string": "y", "new_string": "u\nv"}, {"old_string": "u\nv", "new_string": "w"}]
    await tools.call("multi_edit", file_path="a.ipynb", edits=edits)
    assert json.loads(path.read_text()) == notebook(["j j"], ["w"], ["j"])


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [("printed", "x", "no match"), ('"nbformat": 4', "4", "would break the notebook")],
)
async def test_an_output_is_no_source_and_the_json_stays_valid(tools, old, new, error):
    path = await tools.put_and_read("a.ipynb", before := json.dumps(notebook(["a"])))
    assert (await edit(tools, old, new)).error == error
    assert path.read_text() == before


async def test_after_a_raw_read_the_json_is_edited(tools):
    path = tools.put("a.ipynb", json.dumps(notebook(["one"])))
    await tools.call("read", file_path="a.ipynb", raw=True)
    await edit(tools, "one", r"\"two\"")
    await edit(tools, "two", "2\n3")  # which only a cell can take
    assert json.loads(path.read_text()) == notebook(['"2\n', '3"'])


async def test_a_broken_notebook_can_be_mended_as_text(tools):
    path = await tools.put_and_read("a.ipynb", '<<<<<<< ours\n{"cells": []}')
    await edit(tools, "<<<<<<< ours\n", "")
    assert path.read_text() == '{"cells": []}'
