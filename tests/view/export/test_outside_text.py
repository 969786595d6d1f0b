"""Whatever a model, tool or file says, parsing the export back finds it in its own place."""

import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentrepl.core.events import PromptSent, Renamed
from agentrepl.core.text import clean
from agentrepl.view.export.formats import FORMATS
from tests.support.stories import ran, response, said
from tests.view.export.documents import Page, everywhere, exported

PIECES = [
    *["```", "````", "~~~", "`", "\n", "\n", "\n\n", "\r", "\t", "    ", " ", "\xa0", "a", "\\"],
    *["> ", "- ", "1. ", "# ", "**", "_", "|", "|-|-|", "---", "===", "[x] ", "&lt;", "&#x202e;"],
    *["<b>", "<script>", "</script>", "<!--", "</details>", "<img src=x onerror=y>", "<", '"'],
    *["![i](http://127.0.0.1/i)", "[l](javascript:x)", "<javascript:x>", "[r]: /u", "[r]", "!"],
    *['[q](http://127.0.0.1/"x=y)', "\x1b[31m", "\x1b]0;t\x07", "\x9b", "\u202e", "\ud800", "\0"],
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e]")
ATTRIBUTES = {"class", "id", "hidden", "open", "tabindex", "role", "aria-label", "start", "href"}
ATTRIBUTES |= {"rel", "charset", "http-equiv", "content", "name"}
READER = MarkdownIt("js-default", {"html": True})
READER.validateLink = lambda _: True


def every_token(markdown):
    return [token for block in READER.parse(markdown) for token in (block, *(block.children or ()))]


@given(texts)
@example("```\ncut short")
@example("a\n\n\t<b>")
@example("~~~\n\t~~~\n<b>")
@example("```\n```\xa0\n<b>")
def test_markdown_has_no_html_image_or_script_and_nothing_is_left_open(text):
    markdown = exported([*everywhere(text), said("The end.")], "md")
    tokens = every_token(markdown)
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
    assert not any(token.attrs.get("href", "").startswith("javascript") for token in tokens)
    ours = [token.content for token in tokens if token.type == "inline" and token.level == 1]
    assert ours[-1] == "The end."
    for title in ("Run Command", "Read File", "Edit File", "Fetch URL", "Lookup", "Task"):
        assert sum(line.startswith(f"**{title}**") for line in ours) == 1


@given(texts)
def test_markdown_gives_back_titles_prompts_and_output_as_they_were(text):
    for event, label in ((Renamed(text), ""), (PromptSent(text), "User")):
        tokens = every_token(exported([event], "md"))
        words = "".join(token.content for token in tokens if token.type in ("text", "fence"))
        assert "".join(words.split()) == label + "".join(clean(text).split())
    output = re.sub(r"[\r\x1b]", "", text) + "."
    tokens = every_token(exported(response(ran("make", output)), "md"))
    assert [token.content for token in tokens if token.type == "fence"] == [clean(output) + "\n"]


@pytest.mark.parametrize(
    ("answer", "written"),
    [
        ("Use `<b>` or <b>.\n\n```html\n<b>", "Use `<b>` or \\<b>.\n\n```html\n<b>\n```"),
        ("![chart](https://a.test/c.png)", "\\![chart](https://a.test/c.png)"),
        ("[x](javascript:go)", "[x]\\(javascript:go)"),
        ("See [a.py](a.py:12), <https://a.test>", "See [a.py](a.py:12), <https://a.test>"),
    ],
)
def test_an_answer_stays_markdown(answer, written):
    assert exported([said(answer)], "md") == written + "\n"


@given(texts)
@settings(max_examples=60)
def test_a_page_has_our_tags_alone(text):
    page = Page(exported(everywhere(text), "html"))
    names = [name for name, _ in page.tags]
    assert not page.open
    assert names.count("script") == names.count("style") == 1
    assert not {"img", "b"} & set(names)
    for _, attributes in page.tags:
        assert set(attributes) <= ATTRIBUTES
        assert attributes.get("href", "http://").startswith("http://")
    assert clean(text.strip("\n")) in page.text


@given(texts)
@settings(max_examples=40)
def test_no_format_can_drive_a_terminal(text):
    written = {name: exported(everywhere(text), name) for name in FORMATS}
    assert not CONTROL.search("".join(written.values()))
    assert json.loads(written["json"])["items"][0]["text"] == text
    for line in written["text"].splitlines():
        assert re.fullmatch(r"|  .*|[A-Z][a-z]+:|\[(succeeded|failed)\] [A-Z].*", line)
