"""Masking all that a call holds, in the forms that tools give it: coloured, numbered, diffed."""

import re
from typing import Any

from attrs import evolve

from agentrepl.calls import Call, Facts, Hit, Hunk, Source
from agentrepl.masking import MASK, mask, mask_json
from agentrepl.render.escapes import strip_escapes

_KEY_START = "PRIVATE KEY"
# The lines of a key behind any margin, such as line numbers, and its short last one.
_KEY_LINES = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^\n]{0,100}+\n){1,5}?)"
    r"((?:[^\n]{0,200}?[A-Za-z0-9+/=]{40,}+[^\n]{0,8}+(?:\n|\Z))++(?:(?![^\n]*-----)[^\n]*+)?)"
)
_BASE64 = re.compile(r"[A-Za-z0-9/][A-Za-z0-9+/=]{5,}+")
# A search holds the interpreter's lock, so a long text goes a stretch of whole lines at a time.
_STRETCH = re.compile(r"(?s:.{1,20000})[^\n]*\n?")


def masked(text: str) -> str:
    """A text loses its colours if it has a secret, which they could split or disguise."""
    if "\x1b" in text:
        bare = strip_escapes(text)
        if (hidden := _masked(bare)) != bare:
            return hidden
    return _masked(text)


def masked_call(call: Call) -> Call:
    """Its id and name stay."""
    call = evolve(call, arguments=_dressed(mask_json(call.arguments)))
    if call.live:
        call = evolve(call, live=evolve(call.live, tail=masked(call.live.tail)))
    if call.permit:
        call = evolve(call, permit=evolve(call.permit, why=masked(call.permit.why)))
    if result := call.result:
        text = masked(result.text)
        output = text if result.output == result.text else result.output and masked(result.output)
        error, facts = masked(result.error), _facts(result.facts)
        call = evolve(
            call, result=evolve(result, text=text, output=output, error=error, facts=facts)
        )
    return call


def _dressed(value: Any) -> Any:
    """What plain masking misses in arguments, such as a key that a patch removes."""
    if isinstance(value, dict):
        return {name: _dressed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_dressed, value))
    is_dressed = isinstance(value, str) and (_KEY_START in value or "\x1b" in value)
    return masked(value) if is_dressed else value


def _masked(text: str) -> str:
    if _KEY_START not in text:
        return "".join(map(mask, _STRETCH.findall(text)))
    return "".join(
        _BASE64.sub(MASK, piece) if index % 3 == 2 else _lines(piece) if index % 3 else mask(piece)
        for index, piece in enumerate(_KEY_LINES.split(text))
    )


def _lines(text: str) -> str:
    return "\n".join(map(mask, text.split("\n")))


def _line_for_line(lines: list[str]) -> list[str]:
    """Masked as one text, since a secret may span them, but with their number kept."""
    hidden = masked("\n".join(lines)).split("\n")
    if len(hidden) == len(lines):
        return hidden
    kept = set(hidden)
    return [line if line in kept else MASK for line in lines]


def _facts(facts: Facts) -> Facts:
    changes = (
        evolve(change, path=masked(change.path), hunks=tuple(map(_hunk, change.hunks)))
        for change in facts.changes
    )
    texts = _line_for_line([hit.text for hit in facts.hits])
    return evolve(
        facts,
        changes=tuple(changes),
        hits=tuple(map(_hit, facts.hits, texts)),
        sources=tuple(Source(masked(each.url), masked(each.title)) for each in facts.sources),
    )


def _hunk(hunk: Hunk) -> Hunk:
    texts = _line_for_line([line[1:] for line in hunk.lines])
    lines = (line[:1] + text for line, text in zip(hunk.lines, texts, strict=True))
    return evolve(hunk, lines=tuple(lines))


def _hit(hit: Hit, text: str) -> Hit:
    # Spans would point at other characters. An empty one still tells a match from context.
    spans = hit.spans if text == hit.text else ((0, 0),) * bool(hit.spans)
    return Hit(masked(hit.path), hit.line, text, spans)
