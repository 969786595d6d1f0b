"""These functions make the text that is left in the terminal after quitting."""

from itertools import islice, takewhile

from prompt_toolkit.formatted_text import FormattedText

from agentrepl.core.text import clean
from agentrepl.ui.screen.browsing.viewport import GAP, LineWalker, Place
from agentrepl.ui.screen.prompt.draft import Draft
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Prompt

_MAX_LINES = 2000


def last_exchange(tab: Tab, width: int) -> FormattedText:
    """Return the last prompt and all that followed it, folded as on screen, and unfiltered."""
    prompts = (item for item in reversed(tab.transcript.items) if isinstance(item, Prompt))
    prompt = next(prompts, None)
    tab.outline.filter, tab.outline.is_numbered = None, False
    last = tab.outline.last()
    if prompt is None or last is None:
        return FormattedText()
    places = LineWalker(tab.outline, tab.pages, max(1, width - 1))
    upwards = takewhile(
        lambda shown: shown.place != Place(prompt, GAP), places.up(places.end_of(last))
    )
    return as_text([shown.line for shown in islice(upwards, _MAX_LINES)][::-1])


def unsent_draft(draft: Draft) -> FormattedText:
    """Return the draft to print, so that a crash or a signal does not lose it.

    It has no margin, so it can be copied as it is.
    """
    text = draft.whole().text
    if not text.strip():
        return FormattedText()
    return FormattedText([("class:muted", "Not sent:\n"), ("", clean(text) + "\n\n")])


def as_text(lines: list[Line]) -> FormattedText:
    """Join lines for printing, with a blank one between them and the shell's prompt."""
    return FormattedText([fragment for line in [*lines, ()] for fragment in (*line, ("", "\n"))])
