"""markdown-it, set up as we use it and imported on first use."""

import re
from functools import cache
from typing import TYPE_CHECKING

from agentrepl.render.blocks import Code

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

TASK_BOX = re.compile(r"\[([ xX])\] +")
LONGEST_MARKUP = 8000  # characters; a longer line is shown as it is written
_DUNDER = re.compile(r"__[a-z][a-z0-9]*(?:_[a-z0-9]+)*__")


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        """An address is only ever shown, so it stays as it was written."""

        def normalizeLink(self, url: str) -> str:
            return url

        def validateLink(self, url: str) -> bool:
            return True

    # With references and underlined headings, a later line would change those before it.
    made = Parser("js-default").disable(["reference", "lheading"])
    made.inline.ruler.before("emphasis", "dunder", _keep_dunder)
    return made


def _keep_dunder(state: "StateInline", silent: bool) -> bool:
    """In talk about code, `__init__.py` is a name, and not a bold "init"."""
    name = _DUNDER.match(state.src, state.pos, state.posMax)
    if name:
        state.pending += "" if silent else name[0]
        state.pos = name.end()
    return name is not None


def block_tokens(text: str) -> list["Token"]:
    tokens: list[Token] = []
    text = text.replace("\r\n", "\n")
    parser().block.parse(text if text.endswith("\n") else text + "\n", parser(), {}, tokens)
    return tokens


def fence_language(token: "Token") -> str:
    return re.split(r"[\s,:{]", token.info.strip(), maxsplit=1)[0]


def code_blocks(source: str) -> list[Code]:
    """The fenced and indented code of a message, nested blocks included."""
    return [
        Code(token.content.removesuffix("\n"), fence_language(token))
        for token in block_tokens(source)
        if token.type in ("fence", "code_block")
    ]
