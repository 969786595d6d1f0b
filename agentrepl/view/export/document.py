"""A document is a copy of a transcript that no longer changes, so a thread can write it out."""

from collections.abc import Callable, Iterable

from attrs import evolve

from agentrepl.core.calls import Call, CheckFailure, Facts, Hit, Hunk, LiveOutput
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import duration
from agentrepl.core.masking import MASK, mask, mask_json
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.view import View
from agentrepl.view.rows.headers import HeaderBuilder, join_notes
from agentrepl.view.text.blocks import Block, Code, Output, Text
from agentrepl.view.text.cells import clip, line_width
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.glyphs import UNICODE
from agentrepl.view.text.layout import read_output
from agentrepl.view.transcript.failures import cause_of, error_of
from agentrepl.view.transcript.items import Item, Notice, Prompt, Prose, Row, Stack, TurnSummary
from agentrepl.view.transcript.transcript import Transcript

_ARGUMENT_CELLS = 200
_NOTABLE_SECONDS = 0.1


@frozen
class ExportDocument:
    items: list[Item]
    registry: Registry
    title: str
    workspace: str


def snapshot(transcript: Transcript, registry: Registry) -> ExportDocument:
    """Copy a transcript's items.

    This is quick enough for the event loop: calls and texts are shared, since they are immutable.
    """
    items = _copies(transcript.items, str, lambda call: call)
    return ExportDocument(items, registry, transcript.title, transcript.workspace)


def prepare(document: ExportDocument, *, masks: bool) -> ExportDocument:
    """Read saved outputs in, and with `masks` hide secrets before anything cuts or colours them."""
    if not masks:
        return evolve(document, items=_copies(document.items, str, _with_whole_output))
    items = _copies(document.items, mask, lambda call: masked_call(_with_whole_output(call)))
    return evolve(document, items=items, title=mask(document.title))


def _with_whole_output(call: Call) -> Call:
    result = call.result
    if result is None or result.output_file is None:
        return call
    text, note = read_output(Output(result.shown, result.output_file))
    text = text.removesuffix("\n") + f"\n[{note}]\n" if note else text
    return evolve(call, result=evolve(result, output=text, output_file=None))


def _copies(
    items: Iterable[Item], of_text: Callable[[str], str], of_call: Callable[[Call], Call]
) -> list[Item]:
    copies: list[Item] = []
    stacks: dict[Stack, Stack] = {}
    for item in items:
        copy: Item
        if isinstance(item, TurnSummary):  # an export leaves a turn's summary line out
            continue
        if isinstance(item, Row):
            copy = Row(of_call(item.call))
            copy.children = _copies(item.children, of_text, of_call) if item.children else []
            if item.stack and item.stack not in stacks:
                stacks[item.stack] = Stack(copy)
        elif isinstance(item, Prompt):
            copy = Prompt(of_text(item.text), item.is_withdrawn, (*map(of_text, item.attached),))
        elif isinstance(item, Notice):
            copy = Notice(of_text(item.line), item.level, of_text(item.detail))
        else:
            assert isinstance(item, Prose)
            copy = type(item)()
            copy.finish(of_text(item.text))
        if item.stack:
            stacks[item.stack].push(copy)
        copies.append(copy)
    return copies


@frozen
class CallSummary:
    """Holds a call as the text and HTML formats show it: a heading, and blocks beneath."""

    view: View
    argument: Line  # one line of it
    notes: Line
    blocks: list[Block]  # with all that the heading had no room for


def summarize_call(call: Call, document: ExportDocument) -> CallSummary:
    view = document.registry.view(call)
    argument, has_more = HeaderBuilder(UNICODE, document.workspace).argument(view)
    blocks: list[Block] = []
    if has_more or line_width(argument) > _ARGUMENT_CELLS:
        is_command = any("class:command" in style for style, _ in view.argument)
        blocks.append(Code(plain(view.argument), "bash" if is_command else ""))
    style = "class:error" if call.status.is_failure else "class:warning"
    error, cause = clip([(style, error_of(call))], _ARGUMENT_CELLS), cause_of(call)
    if cause != plain(error):
        blocks.append(Text(cause.removeprefix(plain(error) + "\n"), style))
    blocks += view.body
    if view.details:
        blocks.append(Text(plain(view.details), "class:muted"))
    seconds = call.duration_seconds or 0
    notes = [
        restyle(view.summary, "class:muted"),
        error if plain(error) else (),
        [("class:muted", duration(seconds))] if seconds >= _NOTABLE_SECONDS else (),
    ]
    return CallSummary(view, clip(argument, _ARGUMENT_CELLS), join_notes(notes, UNICODE), blocks)


def masked_call(call: Call) -> Call:
    """Return a call with its secrets masked. Its id and name stay."""
    arguments, earlier = mask_json(call.arguments), mask_json(call.earlier_arguments)
    call = evolve(call, arguments=arguments, earlier_arguments=earlier)
    if call.live:
        call = evolve(call, live=_live(call.live))
    if call.job:
        call = evolve(call, job=evolve(call.job, live=_live(call.job.live)))
    call = evolve(call, repeated_failures=frozenset(map(_failure, call.repeated_failures)))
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
    """Mask lines as one text, since a secret may span them, but keep their number."""
    hidden = mask("\n".join(lines)).split("\n")
    if len(hidden) == len(lines):
        return hidden
    kept = set(hidden)
    return [line if line in kept else MASK for line in lines]


def _live(output: LiveOutput) -> LiveOutput:
    return evolve(output, tail=mask(output.tail))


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
        checks=tuple(evolve(c, failures=tuple(map(_failure, c.failures))) for c in facts.checks),
        hits=tuple(map(_hit, facts.hits, texts)),
        sources=tuple(evolve(s, url=mask(s.url), title=mask(s.title)) for s in facts.sources),
    )


def _failure(failure: CheckFailure) -> CheckFailure:
    path, name, message = map(mask, (failure.path, failure.name, failure.message))
    return evolve(failure, path=path, name=name, message=message)


def _hunk(hunk: Hunk) -> Hunk:
    texts = _line_for_line([line[1:] for line in hunk.lines])
    lines = (line[:1] + text for line, text in zip(hunk.lines, texts, strict=True))
    return evolve(hunk, lines=tuple(lines))


def _hit(hit: Hit, text: str) -> Hit:
    # Spans would point at other characters. An empty one still tells a match from context.
    spans = hit.spans if text == hit.text else ((0, 0),) * bool(hit.spans)
    return Hit(mask(hit.path), hit.line, text, spans)
