"""What is left in the terminal after quitting."""

from itertools import islice, takewhile

from prompt_toolkit.formatted_text import FormattedText

from agentrepl.core.text import clean
from agentrepl.ui.screen.browsing.viewport import GAP, Place, Places
from agentrepl.ui.screen.parts import Parts
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Prompt

_MAX_LINES = 2000


def last_exchange(parts: Parts, width: int) -> FormattedText:
    """The last prompt and all that followed it, folded as it was on screen, and unfiltered."""
    prompts = (item for item in reversed(parts.transcript.items) if isinstance(item, Prompt))
    prompt = next(prompts, None)
    parts.outline.filter = None
    last = parts.outline.last()
    if prompt is None or last is None:
        return FormattedText()
    places = Places(parts.outline, parts.drawer, max(1, width - 1))
    upwards = takewhile(
        lambda shown: shown.place != Place(prompt, GAP), places.up(places.end_of(last))
    )
    return as_text([shown.line for shown in islice(upwards, _MAX_LINES)][::-1])


def unsent_draft(parts: Parts) -> FormattedText:
    """So that a crash or a signal does not lose it. It has no margin, to be copied as it is."""
    text = parts.draft.whole().text
    if not text.strip():
        return FormattedText()
    return FormattedText([("class:muted", "Not sent:\n"), ("", clean(text) + "\n\n")])


def as_text(lines: list[Line]) -> FormattedText:
    """With a blank line after them, before the shell's prompt."""
    return FormattedText([fragment for line in [*lines, ()] for fragment in (*line, ("", "\n"))])
