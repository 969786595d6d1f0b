"""What `y`, `Y`, `c` and `>` take from an entry."""

from collections.abc import Sequence

from agentrepl.drawing.drawer import Drawer
from agentrepl.drawing.sources import heading_of, output_of
from agentrepl.export.markdown import as_markdown
from agentrepl.export.markup import fenced, quoted
from agentrepl.render.blocks import Diff
from agentrepl.render.fragments import plain
from agentrepl.render.markdown.parsing import code_blocks
from agentrepl.transcript.items import Entry, Item, Row, Stack
from agentrepl.ui.browsing.clipboard import Clipboard
from agentrepl.ui.footer.flash import Flash
from agentrepl.words import plural

_QUOTED_LINES = 20
_QUOTED_CHARACTERS = 4000


class Copier:
    def __init__(self, drawer: Drawer, clipboard: Clipboard, flash: Flash) -> None:
        self.clipboard = clipboard
        self._drawer = drawer
        self._flash = flash

    def output(self, entry: Entry) -> None:
        if isinstance(entry, Stack):
            self.items(entry.members)
        elif isinstance(entry, Row):
            view = self._drawer.view(entry)
            is_diff = view.body and all(isinstance(block, Diff) for block in view.body)
            self.clipboard.copy(output_of(entry.call, view), "diff" if is_diff else "output")
        else:
            self.clipboard.copy(entry.text, "message")

    def subject(self, entry: Entry) -> None:
        if not isinstance(entry, Row):
            self.output(entry)
            return
        view = self._drawer.view(entry)
        styles = " ".join(style for style, _ in view.argument)
        text = view.subject or plain(view.argument)
        is_path = "class:path" in styles and view.location and view.location.path == text
        self.clipboard.copy(text, "command" if view.sigil else "path" if is_path else "argument")

    def items(self, items: Sequence[Item]) -> None:
        text = as_markdown(items, self._drawer.registry)
        self.clipboard.copy(text, f"{plural(len(items), 'item')} as markdown")

    def code(self, entry: Entry, number: int) -> None:
        blocks = [] if isinstance(entry, Row | Stack) else code_blocks(entry.text)
        if not blocks:
            self._flash.warn("No code block here")
        elif number > len(blocks):
            self._flash.warn(f"This message has {plural(len(blocks), 'code block')}")
        else:
            which = f" {number} of {len(blocks)}" if len(blocks) > 1 else ""
            self.clipboard.copy(blocks[number - 1].source, f"code block{which}")

    def quote(self, items: Sequence[Item]) -> str:
        """Enough of each for the model to know what is meant: it has seen the whole."""
        return "".join(quoted(self._gist(item)) + "\n\n" for item in items)

    def _gist(self, item: Item) -> str:
        if not isinstance(item, Row):
            return _start_of(item.text)
        view = self._drawer.view(item)
        output = output_of(item.call, view).strip("\n")
        return "\n".join([heading_of(view), *[fenced(_start_of(output))] * bool(output)])


def _start_of(text: str) -> str:
    start = "\n".join(text[:_QUOTED_CHARACTERS].split("\n")[:_QUOTED_LINES])
    return start if start == text else f"{start}\n[...]"
