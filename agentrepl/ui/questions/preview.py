"""Adds a command's preview to its question: the key for it, the live output, then the changes."""

import stat
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath

from attrs import evolve

from agentrepl.core.calls import ChangeKind, LiveOutput
from agentrepl.core.fs.ignore_rules import STRAY_CACHES
from agentrepl.core.humanize import plural, size, some_of
from agentrepl.core.previews import NO_OUTPUT, Preview, PreviewedChange, Previewer
from agentrepl.ui.questions.question import Question, Work
from agentrepl.view.text.blocks import Block, Diff, Output, Styled
from agentrepl.view.text.fragments import Fragment, Line
from agentrepl.view.text.glyphs import Glyphs

PREVIEW = "p"
_GAP = Styled([[("", " ")]])
_LIVE_LINES = 5
_MAX_LISTED = 300  # of each kind of change
_MAX_DIFFS = 200
_DELETE, _RENAME, _CHANGE, _CREATE = _VERBS = ("delete", "rename", "change", "create")
_STYLES = {_DELETE: "class:error", _CREATE: "class:success"}


class PreviewStep:
    """Keeps the state of one question's preview, and gives the question as it now stands."""

    def __init__(self, asked: Question, previewer: Previewer, glyphs: Glyphs) -> None:
        self._asked = asked
        self._previewer = previewer
        self._glyphs = glyphs
        self._live = NO_OUTPUT
        self.question = self._offering(asked)
        if previewer.is_automatic:
            self._show_live(NO_OUTPUT)

    def takes(self, reply: str | None) -> bool:
        """Note a reply to the question, and say whether it was meant for the preview alone."""
        if self.question.work:  # which the reply has cancelled
            self._finish(Preview(output=self._live, stop="stopped"))
            return reply is None
        if reply == PREVIEW:
            # Only now may a long command scroll away: an automatic preview must not hide it.
            self._asked = evolve(self._asked, lead=len(self._asked.blocks) + 1)
            self._show_live(NO_OUTPUT)
        return reply == PREVIEW

    async def _run(self, show: Callable[[Question], None]) -> None:
        def show_output(live: LiveOutput) -> None:
            self._show_live(live)
            show(self.question)

        self._finish(await self._previewer.run(show_output))
        show(self.question)

    def _show_live(self, live: LiveOutput) -> None:
        self._live = live
        heading = _heading([("class:accent", "running")])
        tail = "\n".join(live.tail.split("\n")[-_LIVE_LINES:])
        blocks = [*self._asked.blocks, _GAP, heading, *[Output(tail)] * bool(tail)]
        self.question = evolve(self._asked, blocks=blocks, work=Work("preview", self._run))

    def _finish(self, preview: Preview) -> None:
        blocks = [*self._asked.blocks, _GAP, *preview_blocks(preview, self._glyphs)]
        shown = evolve(self._asked, blocks=blocks)
        self.question = self._offering(shown) if preview.stop else shown

    def _offering(self, question: Question) -> Question:
        yes, no, *others = question.choices.items()
        return evolve(question, choices=dict([yes, no, (PREVIEW, "preview"), *others]))


def preview_blocks(preview: Preview, glyphs: Glyphs) -> list[Block]:
    """Describe a preview: a summary, the files with the deletions first, diffs, and the output.

    The output of a command that failed comes before the diffs, since it says why.
    """
    output = _output(preview.output)
    if preview.exit_code is None:
        words = f"{preview.stop}, so its changes are not known"
        return [_heading([("class:warning", words)]), *output]
    style = "class:error" if preview.exit_code else "class:success"
    summary = [(style, f"exit {preview.exit_code}"), ("class:muted", ", ")]
    caches = [each.group for each in preview.changes if _is_cache(each)]
    changes = [each for each in preview.changes if not _is_cache(each)]
    listed: list[Line] = [
        *([("class:warning", f"! the real run may differ: {each}")] for each in preview.caveats),
        *_file_lines([each for each in changes if not _is_record(each)], glyphs),
    ]
    if caches:
        where = f"{_CHANGE} {some_of(list(dict.fromkeys(caches)))}"
        listed.append([("class:muted", f"{where}  {plural(len(caches), 'cached file')}")])
    records = dict.fromkeys(each.group for each in changes if _is_record(each))
    listed += ([("class:muted", f"{_CHANGE} {group}  git's own records")] for group in records)
    # The list's line for a lone file stands right above its diff, unless output comes between.
    diffs = list(_diffs(preview.changes, named=bool(preview.changes[1:] or preview.exit_code)))
    return [
        _heading([*summary, *_totals(changes, glyphs, has_caches=bool(caches))]),
        *[Styled(listed)] * bool(listed),
        *([*output, *diffs] if preview.exit_code else [*diffs, *output]),
    ]


def _heading(words: Line) -> Block:
    closing = ("class:muted", "; nothing has been written")
    return Styled([[("class:strong", "preview: "), *words, closing]])


def _output(live: LiveOutput) -> list[Block]:
    if not live.tail.strip():
        return []
    kept = live.tail.count("\n") + 1
    label = f"the last {kept} of {live.total_lines:,} lines" if live.total_lines > kept else ""
    return [Styled([[("class:muted", f"output: {label}")]]), Output(live.tail)]


def _totals(
    changes: Sequence[PreviewedChange], glyphs: Glyphs, *, has_caches: bool
) -> list[Fragment]:
    uncounted = ["git's records"] * any(map(_is_record, changes)) + ["caches"] * has_caches
    if not (changes := [each for each in changes if not _is_record(each)]):
        return [("", f"would change {' and '.join(uncounted) or 'no file'}")]
    deleted = sum(_verb(each) == _DELETE for each in changes)
    noun = "ignored file" if all(x.group and not _is_gits(x.group) for x in changes) else "file"
    words: list[Fragment] = [("", "would ")]
    if deleted:
        words.append(("class:error class:strong", f"delete {plural(deleted, noun)}"))
    if others := len(changes) - deleted:
        words.append(
            ("", f" and change {others:,}" if deleted else f"change {plural(others, noun)}")
        )
    return [*words, *_counts(changes, glyphs)]


def _counts(changes: Sequence[PreviewedChange], glyphs: Glyphs) -> list[Fragment]:
    added = sum(each.change.added for each in changes)
    removed = sum(each.change.removed for each in changes)
    counts = [("class:added", f" +{added}"), ("class:removed", f" {glyphs.minus}{removed}")]
    return counts if added or removed else []


def _is_gits(group: str) -> bool:
    return f"/{group}".endswith(("/.git/", "/.git"))


def _is_record(each: PreviewedChange) -> bool:
    """Tell whether a change is git's book-keeping, which is not counted. A deletion is more."""
    return _is_gits(each.group) and _verb(each) != _DELETE


def _is_cache(each: PreviewedChange) -> bool:
    """Tell whether a change is to a cache, which is not counted either."""
    return PurePosixPath(each.group).name in STRAY_CACHES


def _verb(each: PreviewedChange) -> str:
    verbs = {ChangeKind.DELETED: _DELETE, ChangeKind.CREATED: _CREATE}
    return _RENAME if each.renamed_from else verbs.get(each.change.kind, _CHANGE)


def _file_lines(changes: Sequence[PreviewedChange], glyphs: Glyphs) -> Iterator[Line]:
    """Yield a line for each file. An ignored folder has one for each verb."""
    for verb in _VERBS:
        lead = (_STYLES.get(verb, "class:muted"), f"{verb} ")
        own = sorted((each for each in changes if _verb(each) == verb), key=lambda x: x.group)
        rows = [list(row) for _, row in groupby(own, lambda x: x.group or x.change.path)]
        for row in rows[:_MAX_LISTED]:
            yield [lead, *(_group_words(row) if row[0].group else _file_words(row[0], glyphs))]
        if rest := sum(map(len, rows[_MAX_LISTED:])):
            yield [lead, ("class:warning", f"{rest:,} more")]


def _group_words(row: Sequence[PreviewedChange]) -> Line:
    group = row[0].group
    kind = "git's own" if _is_gits(group) else "ignored"
    count = f"{plural(len(row), 'file')}, " * group.endswith("/")
    return [("", group), ("class:muted", f"  {count}{kind}")]


def _file_words(each: PreviewedChange, glyphs: Glyphs) -> Line:
    change = each.change
    name = f"{each.renamed_from} to {change.path}" if each.renamed_from else change.path
    facts = ", ".join(_facts(each))
    return [("", f"{name} "), *_counts([each], glyphs), ("class:muted", f" {facts}" * bool(facts))]


def _facts(each: PreviewedChange) -> Iterator[str]:
    """Yield what a diff does not show."""
    change = each.change
    old, new = (state.mode if state else 0 for state in (change.before, change.after))
    if each.link_target:
        yield f"link to {each.link_target}"
    if old and new and stat.S_IFMT(old) != stat.S_IFMT(new):
        yield "was a link" if stat.S_ISLNK(old) else "was a file"
    elif old and new and old != new:
        yield f"mode {stat.S_IMODE(old):03o} to {stat.S_IMODE(new):03o}"
    elif not old and stat.S_ISREG(new) and new & stat.S_IXUSR:
        yield "executable"
    is_same = change.before and change.after and change.before.blob == change.after.blob != ""
    if stat.S_ISREG(new or old) and not (change.hunks or is_same):
        why = "secret, " if change.is_private else "binary, " * change.is_binary
        yield why + size(each.size_bytes)


def _diffs(changes: Sequence[PreviewedChange], *, named: bool) -> Iterator[Block]:
    """Yield the diffs. Those of deleted files come last, as their names have said the most."""
    shown = sorted((x for x in changes if x.change.hunks), key=lambda x: _verb(x) == _DELETE)
    for each in shown[:_MAX_DIFFS]:
        if named:
            yield Styled([[("class:strong", each.change.path)]])
        yield Diff(each.change)
    if rest := len(shown[_MAX_DIFFS:]):
        yield Styled(
            [[("class:warning", f"The diffs of {plural(rest, 'more file')} are left out.")]]
        )
