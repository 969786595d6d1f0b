"""Masking all that a call holds: its arguments, its output and its facts."""

from attrs import evolve

from agentrepl.calls import Call, Facts, Hit, Hunk
from agentrepl.masking import MASK, mask, mask_json


def masked_call(call: Call) -> Call:
    """Its id and name stay."""
    call = evolve(call, arguments=mask_json(call.arguments))
    if call.live:
        call = evolve(call, live=evolve(call.live, tail=mask(call.live.tail)))
    if call.permit:
        call = evolve(call, permit=evolve(call.permit, why=mask(call.permit.why)))
    if result := call.result:
        text = mask(result.text)
        output = text if result.output == result.text else result.output and mask(result.output)
        error, facts = mask(result.error), _facts(result.facts)
        call = evolve(
            call, result=evolve(result, text=text, output=output, error=error, facts=facts)
        )
    return call


def _line_for_line(lines: list[str]) -> list[str]:
    """Masked as one text, since a secret may span them, but with their number kept."""
    hidden = mask("\n".join(lines)).split("\n")
    if len(hidden) == len(lines):
        return hidden
    kept = set(hidden)
    return [line if line in kept else MASK for line in lines]


def _facts(facts: Facts) -> Facts:
    changes = (
        evolve(change, path=mask(change.path), hunks=tuple(map(_hunk, change.hunks)))
        for change in facts.changes
    )
    texts = _line_for_line([hit.text for hit in facts.hits])
    return evolve(
        facts,
        changes=tuple(changes),
        hooks=tuple(evolve(run, output=mask(run.output)) for run in facts.hooks),
        hits=tuple(map(_hit, facts.hits, texts)),
        sources=tuple(evolve(s, url=mask(s.url), title=mask(s.title)) for s in facts.sources),
    )


def _hunk(hunk: Hunk) -> Hunk:
    texts = _line_for_line([line[1:] for line in hunk.lines])
    lines = (line[:1] + text for line, text in zip(hunk.lines, texts, strict=True))
    return evolve(hunk, lines=tuple(lines))


def _hit(hit: Hit, text: str) -> Hit:
    # Spans would point at other characters. An empty one still tells a match from context.
    spans = hit.spans if text == hit.text else ((0, 0),) * bool(hit.spans)
    return Hit(mask(hit.path), hit.line, text, spans)
