"""Decides from a call's effects whether it may run unasked."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from attrs import evolve, field

from agentrepl.core.decision import Decision, Finding, Mode, Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import BadRule, Rules, parse_rule
from agentrepl.policy.evaluate import FINE, RuleEvaluator, Ruling
from agentrepl.policy.shell.acts import Act, Kind, stakes_of
from agentrepl.policy.shell.interpreter import acts_of
from agentrepl.policy.trees import survey

_STRICTNESS = list(Verdict)
_MAX_NAMED = 3
_MAX_PROPOSALS = 6

_Weighed = tuple[Finding, list[Ruling]]


@frozen
class Policy:
    """`is_our_file` knows saved outputs and the files of skills."""

    mode: Mode
    workspace: Workspace
    is_our_file: Callable[[Path], bool]
    rules: Rules = field(factory=Rules)
    has_sandbox: bool = False

    def judge(self, effects: Effects, *, tool: str = "", cwd: Path | None = None) -> Decision:
        """Never raises and runs nothing, but it looks at the disk: call it off the event loop."""
        return self._decider.judge(effects, tool=tool, cwd=cwd)

    def may_read(self, path: Path) -> bool:
        """Whether a resolved path that a tool met along the way can be read unasked."""
        return self._decider.may_read(path)

    def forbids_reading(self, path: Path | str) -> bool:
        """Whether it stays closed even inside a folder that the user has granted."""
        return self._decider.forbids_reading(path)

    def is_ruled(self, path: Path | str) -> bool:
        """Tell whether a rule denies reading a resolved path, or asks first."""
        return self._decider.is_ruled(path)

    def ruled_places(self) -> set[Path]:
        """Return the files and folders from which the rules against reading start."""
        return self._decider.ruled_places()

    @cached_property
    def in_ask_mode(self) -> "Policy":
        """Kept, because a policy's first decision resolves some sixty guarded places."""
        return evolve(self, mode=Mode.ASK)

    @cached_property
    def _decider(self) -> "Decider":
        return Decider(self)


def warm_up() -> None:
    """Load the parser, and compile what the first decision would have to."""
    acts_of("sed -n p", Path("/"), Path("/"))


@frozen
class Decider:
    policy: "Policy"
    _scales: dict[str, RuleEvaluator] = field(factory=dict, init=False, eq=False, repr=False)

    def judge(self, effects: Effects, *, tool: str = "", cwd: Path | None = None) -> Decision:
        try:
            root = self.policy.workspace.root
            acts = [] if effects.runs is None else acts_of(effects.runs, root, cwd or root)
            weighed = self._weigh(effects, acts, tool)
            proposals = self._proposals(weighed, effects, acts, tool)
            return evolve(self._decide(weighed, effects, acts), proposals=proposals)
        except Exception:
            logging.getLogger(__name__).exception("Could not judge a call")
            if self.policy.mode is Mode.PLAN:
                return Decision(Verdict.DENY, "could not be judged in plan mode", Risk.HIGH)
            is_sandboxed = self._is_sandboxed(effects)
            return Decision(
                Verdict.ASK, "could not be judged", Risk.HIGH, is_sandboxed=is_sandboxed
            )

    def may_read(self, path: Path) -> bool:
        return self._scales_for("").read(path).verdict.runs_unasked

    def forbids_reading(self, path: Path | str) -> bool:
        scales, text = self._scales_for(""), str(path)
        return scales.is_ruled(text) or (scales.is_secret(text) and not self.may_read(Path(path)))

    def is_ruled(self, path: Path | str) -> bool:
        return self._scales_for("").is_ruled(str(path))

    def ruled_places(self) -> set[Path]:
        return {Path(start) for rule in self._scales_for("").read_stops for start in rule.starts}

    def _scales_for(self, tool: str) -> RuleEvaluator:
        if tool not in self._scales:
            self._scales[tool] = RuleEvaluator(
                self.policy.mode,
                self.policy.workspace,
                self.policy.is_our_file,
                self.policy.rules,
                tool,
                has_sandbox=self.policy.has_sandbox,
            )
        return self._scales[tool]

    def _is_sandboxed(self, effects: Effects) -> bool:
        return (
            effects.runs is not None and self.policy.mode is Mode.AUTO and self.policy.has_sandbox
        )

    def _weigh(self, effects: Effects, acts: Sequence[Act], tool: str) -> list[_Weighed]:
        scales, show = self._scales_for(tool), self.policy.workspace.display
        weighed = [
            *(_found(show(path), [scales.write(path)], writes=(path,)) for path in effects.writes),
            *(
                _found(show(path), [scales.read(path)], "reads only", reads=(path,))
                for path in effects.reads
                if path not in effects.writes
            ),
            *(_found(url, [scales.fetch(url, effects.reaches)]) for url in effects.fetches),
            *_joined(filter(None, map(self._weigh_act, acts))),
        ]
        if effects.server is not None:
            return [*weighed, _found(tool, [scales.server(effects.server)])]
        whole = scales.tool(effects.runs)
        if whole is not FINE and all(finding.rule != whole.rule for finding, _ in weighed):
            weighed.append(_found(tool, [whole]))
        return weighed

    def _weigh_act(self, act: Act) -> _Weighed | None:
        scales = self._scales_for("bash")
        note = act.note or " and ".join(
            f"{verb} {_some([scales.shown(path) for path in paths])}"
            for verb, paths in (("writes", act.writes), ("deletes", act.deletes))
            if paths
        )
        is_granted = act.kind is not Kind.PROVEN
        rulings = [
            scales.command(act, note),
            *(scales.write(path, is_granted=is_granted) for path in act.writes),
            *(scales.write(path, "deletes", is_granted=is_granted) for path in act.deletes),
            *(scales.read(path) for path in act.reads),
            *(scales.read(path, shows_content=False) for path in act.lists),
            *(scales.read(path, is_sure=False) for path in act.mentions),
            *self._weigh_trees(act, scales),
        ]
        if act.is_guess:
            rulings = [r for r in rulings if r.risk >= Risk.HIGH or r.verdict is Verdict.DENY]
            rulings = rulings or [r for r in [scales.command(act, note)] if r.rule]
            if not rulings:
                return None
        return _found(act.subject, rulings, note, act.reads, act.writes, act.deletes)

    def _weigh_trees(self, act: Act, scales: RuleEvaluator) -> Iterator[Ruling]:
        is_ruled = scales.is_ruled if scales.stops_reads else None
        for tree in act.trees if is_ruled or self.policy.mode is not Mode.BYPASS else ():
            met = survey(tree, self.policy.workspace.root, scales.is_secret, is_ruled)
            yield from (scales.read(path, shows_content=tree.shows_content) for path in met.files)
            if met.has_odd_name:
                yield scales.doubt("is given a file whose name it would misread")
            elif not met.is_complete and (is_ruled or tree.splits_names is not None):
                yield scales.doubt("goes through too many files to check them all")

    def _decide(self, weighed: list[_Weighed], effects: Effects, acts: Sequence[Act]) -> Decision:
        findings = tuple(finding for finding, _ in weighed)
        verdict = max((f.verdict for f in findings), key=_STRICTNESS.index, default=Verdict.ALLOW)
        risk = max((finding.risk for finding in findings), default=Risk.NONE)
        deciding = [f for f in findings if f.verdict is verdict and (f.risk or f.rule)]
        deciding.sort(key=lambda finding: -finding.risk)
        has_reads = any(finding.note == "reads only" for finding in findings)
        reason = _some([f.note for f in deciding], "; ")
        lacks_sandbox = self.policy.mode is Mode.AUTO and not self.policy.has_sandbox
        if acts and lacks_sandbox and verdict is Verdict.ASK:
            reason += "; there is no sandbox here"
        changes = any(act.kind in (Kind.RUNS, Kind.OPAQUE) or act.writes for act in acts)
        changes = changes or bool(effects.writes or effects.fetches) or effects.server is not None
        return Decision(
            verdict,
            reason or ("reads only" if has_reads else "changes nothing"),
            risk,
            findings=findings,
            rule=next((finding.rule for finding in deciding if finding.rule), ""),
            is_read_only=not changes,
            is_sandboxed=self._is_sandboxed(effects),
            stakes=stakes_of(acts),
        )

    def _proposals(
        self, weighed: list[_Weighed], effects: Effects, acts: Sequence[Act], tool: str
    ) -> tuple[str, ...]:
        """Offered only once it is seen that they would let this very call run."""
        open_ones = [r for _, rulings in weighed for r in rulings if not r.verdict.runs_unasked]
        texts = tuple(dict.fromkeys(ruling.proposal for ruling in open_ones))
        if not texts or "" in texts or len(texts) > _MAX_PROPOSALS:
            return ()
        try:
            rules = [parse_rule(text) for text in texts]
        except BadRule:
            return ()
        trial = evolve(self)
        for name in {tool, "bash" if acts else tool}:
            trial._scales[name] = self._scales_for(name).granting(rules)
        granted = trial._weigh(effects, acts, tool)
        return texts if all(finding.verdict.runs_unasked for finding, _ in granted) else ()


def _found(
    subject: str,
    rulings: list[Ruling],
    note: str = "",
    reads: tuple[Path, ...] = (),
    writes: tuple[Path, ...] = (),
    deletes: tuple[Path, ...] = (),
) -> _Weighed:
    # Among equals the last speaks, as what is wrong with a path says more than the command's note.
    worst = max(
        reversed(rulings), key=lambda r: (_STRICTNESS.index(r.verdict), r.risk, bool(r.rule))
    )
    finding = Finding(
        subject,
        worst.verdict,
        max(ruling.risk for ruling in rulings),
        worst.note or note,
        rule=worst.rule,
        reads=reads,
        writes=writes,
        deletes=deletes,
    )
    return finding, rulings


def _joined(weighed: Iterable[_Weighed]) -> list[_Weighed]:
    """One finding for a part that was judged several times, as in a loop."""
    groups: dict[str, list[_Weighed]] = {}
    for one in weighed:
        groups.setdefault(one[0].subject, []).append(one)
    return [
        _found(
            subject,
            [ruling for _, rulings in group for ruling in rulings],
            group[-1][0].note,
            tuple(dict.fromkeys(path for finding, _ in group for path in finding.reads)),
            tuple(dict.fromkeys(path for finding, _ in group for path in finding.writes)),
            tuple(dict.fromkeys(path for finding, _ in group for path in finding.deletes)),
        )
        for subject, group in groups.items()
    ]


def _some(texts: Sequence[str], joint: str = ", ") -> str:
    distinct = list(dict.fromkeys(texts))
    more = f" and {len(distinct) - _MAX_NAMED} more" if len(distinct) > _MAX_NAMED else ""
    return joint.join(distinct[:_MAX_NAMED]) + more
