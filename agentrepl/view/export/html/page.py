"""This module writes the page: folding rows and stacks, with one style sheet and one script."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from agentrepl.core.calls import Status
from agentrepl.core.events import Level
from agentrepl.core.humanize import plural
from agentrepl.view.export.document import ExportDocument, summarize_call
from agentrepl.view.export.html.blocks import BlockWriter, CssClasses, escape
from agentrepl.view.formatters.parts import clipped
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.headers import HeaderBuilder
from agentrepl.view.text.blocks import Markdown
from agentrepl.view.text.glyphs import UNICODE
from agentrepl.view.transcript.failures import error_of
from agentrepl.view.transcript.items import Item, Notice, Prompt, Row, Stack, Thought, with_nested

_PAGE = """\
<!doctype html>
<html>
<meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="{policy}">
<meta http-equiv=x-dns-prefetch-control content=off>
<meta name=viewport content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{css}</style>
<header><h1>{title}</h1><p>{totals}<span id=keys hidden>\
<kbd>j</kbd>/<kbd>k</kbd> move · <kbd>Enter</kbd> open</span></p></header>
<main>
{items}
</main>
<script>{script}</script>
</html>
"""
_TITLE_CHARACTERS = 80
_GIST_CHARACTERS = 400
_PROMPT_LINES = 12
_PROMPT_CHARACTERS = 1500
_STACK_CELLS = 200
_SECTION_ENTRIES = 40  # a browser lays out no section that is far from the screen


def write(document: ExportDocument) -> str:
    styles = CssClasses()
    entries = _ItemWriter(document, styles).entries(document.items)
    items = "\n".join(
        f"<section>{''.join(entries[start : start + _SECTION_ENTRIES])}</section>"
        for start in range(0, len(entries), _SECTION_ENTRIES)
    )
    css, script = _asset("page.css") + styles.css(), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {_digest(css)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    prompts = [item.text for item in document.items if isinstance(item, Prompt)]
    title = clipped(document.title or "".join(prompts[:1]), _TITLE_CHARACTERS) or "Conversation"
    calls = [item.call for item in with_nested(document.items) if isinstance(item, Row)]
    failed = sum(call.status is Status.FAILED for call in calls)
    totals = [plural(len(prompts), "prompt"), plural(len(calls), "call")]
    totals += [f"{failed:,} failed"] * bool(failed)
    return _PAGE.format(
        policy=policy,
        title=escape(title),
        css=css,
        totals=" · ".join(totals),
        items=items,
        script=script,
    )


class _ItemWriter:
    def __init__(self, document: ExportDocument, styles: CssClasses) -> None:
        self._document = document
        self._styles = styles
        self._blocks = BlockWriter(styles)
        self._headers = HeaderBuilder(UNICODE, document.workspace)

    def entries(self, items: Sequence[Item]) -> list[str]:
        return [
            self._stack(item.stack) if item.stack else self._item(item)
            for item in items
            if not item.stack or item.stack.head is item
        ]

    def _stack(self, stack: Stack) -> str:
        heading = self._styles.line(self._headers.stack(stack, True, _STACK_CELLS)[1:])
        members = "\n".join(map(self._item, stack.members))
        return _folding("stack", heading, members, is_open=True)

    def _item(self, item: Item) -> str:
        if isinstance(item, Row):
            return self._row(item)
        if isinstance(item, Prompt):
            return self._prompt(item)
        if isinstance(item, Notice):
            style = "muted" if item.level is Level.INFO else item.level.value
            mark = {Level.ERROR: "✗ ", Level.WARNING: "! "}.get(item.level, "")
            line = self._styles.span(f"class:{style}", mark + item.line)
            detail = item.detail and self._blocks.whole(Markdown(item.detail))
            return _folding("notice", line, detail)
        words = self._blocks.whole(Markdown(item.text))
        if isinstance(item, Thought):
            gist = escape(
                clipped(item.text[: _GIST_CHARACTERS * 2].replace("**", ""), _GIST_CHARACTERS)
            )
            heading = f"<span class=label>Thinking</span><span class=gist>{gist}</span>"
            return _folding("thought", heading, words)
        return f"<div class='answer stop' tabindex=-1>{words}</div>"

    def _prompt(self, prompt: Prompt) -> str:
        text = prompt.text.strip("\n")
        lines = text.split("\n")
        start = "\n".join(lines[:_PROMPT_LINES])
        start = (
            start
            if len(start) <= _PROMPT_CHARACTERS
            else start[:_PROMPT_CHARACTERS].rpartition(" ")[0]
        )
        rest = text[len(start) :].removeprefix("\n")
        note = self._styles.span("class:warning", "\nnot sent") if prompt.is_withdrawn else ""
        note += "".join(self._styles.span("class:muted", f"\n+ {each}") for each in prompt.attached)
        more = "<span class=more>\n… the rest</span>" if rest else ""
        body = rest and f"<div class=text>{escape(rest)}</div>"
        return _folding("prompt", f"<span class=text>{escape(start)}{note}{more}</span>", body)

    def _row(self, row: Row) -> str:
        call, line = row.call, self._styles.line
        summary = summarize_call(call, self._document)
        view = summary.view
        has_sigil = view.sigil and not row.stack
        mark = line([(self._headers.mark(call.status, 0)[0], UNICODE.statuses[call.status])])
        mark = line([("class:muted", UNICODE.dot)]) if call.is_outcome_unknown else mark
        name = line([("class:call.title", view.sigil)] if has_sigil else view.title)
        heading = (
            f"<span class=heading><span class=mark role=img aria-label={call.outcome}>{mark}</span>"
            f"<span class=name>{name}</span> <span class=argument>{line(summary.argument)}</span> "
            f"<span class=notes>{line(summary.notes)}</span></span>"
        )
        fold = Fold.LINE if row.stack else self._document.registry.fold(call.name)
        # A command's error is in its output.
        if fold is Fold.PREVIEW or (call.status is Status.FAILED and not error_of(call)):
            heading += self._blocks.preview(view)
        body = "".join(map(self._blocks.whole, summary.blocks))
        if row.children:
            body += f"<div class=nested>{''.join(self.entries(row.children))}</div>"
        return _folding("call sigil" if has_sigil else "call", heading, body, fold is Fold.FULL)


def _folding(kind: str, heading: str, body: str, is_open: bool = False) -> str:
    if not body:
        return f"<div class='{kind}'><div class=stop tabindex=-1>{heading}</div></div>"
    return (
        f"<details class='{kind}'{' open' * is_open}><summary class=stop>{heading}</summary>"
        f"<div class=body>{body}</div></details>"
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
