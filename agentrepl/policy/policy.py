"""Decides from a call's effects whether it may run unasked."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from attrs import evolve, field

from agentrepl.core.decision import Decision, Finding, Mode, Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.humanize import some_of
from agentrepl.core.rules import BadRule, Rules, parse_rule
from agentrepl.policy.evaluate import NO_OBJECTION, RuleEvaluator, Ruling
from agentrepl.policy.matching import matches_name
from agentrepl.policy.sandbox.repository import admit_plain_git
from agentrepl.policy.shell.acts import Act, ActKind, acts_of, impact_of
from agentrepl.policy.shell.trees import scan_tree

NO_SANDBOX = "; there is no sandbox here"
_STRICTNESS = list(Verdict)
_MAX_NAMED = 4
_MAX_PROPOSALS = 6

_Evaluated = tuple[Finding, list[Ruling]]


@frozen
class Policy:
    """Judges calls under one mode and one set of rules.

    `is_our_file` knows saved outputs and the files of skills. `is_temporary` knows what is in the
    sandbox's /tmp.
    """

    mode: Mode
    workspace: Workspace
    is_our_file: Callable[[Path], bool]
    rules: Rules = field(factory=Rules)
    has_sandbox: bool = False
    is_temporary: Callable[[Path], bool] = lambda _: False
    _evaluators: dict[str, RuleEvaluator] = field(factory=dict, init=False, eq=False, repr=False)

    def judge(
        self,
        effects: Effects,
        *,
        tool: str = "",
        cwd: Path | None = None,
        exported: Mapping[str, str | None] | None = None,
        preset: Mapping[str, str] | None = None,
    ) -> Decision:
        """Decide whether a call with these effects may run.

        A command would run in `cwd`, with the variables that earlier ones have `exported` and
        those that settings `preset`. It never raises, but it looks at the disk and may ask git:
        call it off the event loop.
        """
        try:
            acts = acts_of(effects, self.workspace, cwd or self.workspace.root)
            if effects.input_to:  # nothing can be proven of it, so its acts can only tighten
                acts = [evolve(act, is_guess=True) for act in acts]
            elif (exported or preset) and acts:
                from agentrepl.policy.shell.exports import allow_for_exports, allow_for_listings

                acts = list(allow_for_listings(acts, {**(preset or {}), **(exported or {})}))
                acts = list(allow_for_exports(acts, exported)) if exported else acts
            repository = None
            if self._is_sandboxed(effects):
                acts, repository = admit_plain_git(acts, self.workspace)
            evaluated = self._evaluate(effects, acts, tool)
            proposals = self._proposals(evaluated, effects, acts, tool)
            decision = self._decide(evaluated, effects, acts)
            return evolve(decision, proposals=proposals, repository=repository)
        except Exception:
            logging.getLogger(__name__).exception("Could not judge a call")
            if self.mode is Mode.PLAN:
                return Decision(Verdict.DENY, "could not be judged in plan mode", Risk.HIGH)
            is_sandboxed = self._is_sandboxed(effects)
            return Decision(
                Verdict.ASK, "could not be judged", Risk.HIGH, is_sandboxed=is_sandboxed
            )

    def may_read(self, path: Path) -> bool:
        """Tell whether a resolved path that a tool met along the way can be read unasked."""
        return self._evaluator_for("").read(path).verdict.runs_unasked

    def forbids_reading(self, path: Path | str) -> bool:
        """Tell whether a path stays closed even inside a folder that the user has granted."""
        evaluator, text = self._evaluator_for(""), str(path)
        return evaluator.is_ruled(text) or (
            evaluator.is_secret(text) and not self.may_read(Path(path))
        )

    def is_ruled(self, path: Path | str) -> bool:
        """Tell whether a rule denies reading a resolved path, or asks first."""
        return self._evaluator_for("").is_ruled(str(path))

    def denies_choice(self, tool: str, name: str) -> bool:
        """Tell whether a rule denies the subagent or the skill of this name. It does not block."""
        rules = (rule for rule in self.rules.deny if rule.is_for(tool))
        return any(
            rule.pattern is None or (rule.tool == tool and matches_name(rule, name))
            for rule in rules
        )

    def would_stop(self, decision: Decision) -> bool:
        """Tell whether the sandbox is sure to stop a command, as it writes a protected path."""
        named = (path for part in decision.findings for path in (*part.writes, *part.deletes))
        return decision.is_sandboxed and any(
            map(self._evaluator_for("bash").is_protected_place, named)
        )

    def ruled_places(self) -> set[Path]:
        """Return the files and folders from which the rules against reading start."""
        return {Path(start) for rule in self._evaluator_for("").read_stops for start in rule.starts}

    @property
    def confines(self) -> bool:
        """Tell whether commands run in the sandbox."""
        return self.mode is Mode.AUTO and self.has_sandbox

    @cached_property
    def in_ask_mode(self) -> "Policy":
        """Return this policy in ask mode.

        It is kept, because a policy's first decision resolves some sixty guarded places.
        """
        return evolve(self, mode=Mode.ASK)

    def _evaluator_for(self, tool: str) -> RuleEvaluator:
        if tool not in self._evaluators:
            self._evaluators[tool] = RuleEvaluator(
                self.mode,
                self.workspace,
                self.is_our_file,
                self.rules,
                tool,
                has_sandbox=self.has_sandbox,
                is_temporary=self.is_temporary,
            )
        return self._evaluators[tool]

    def _is_sandboxed(self, effects: Effects) -> bool:
        return effects.runs is not None and self.confines

    def _evaluate(self, effects: Effects, acts: Sequence[Act], tool: str) -> list[_Evaluated]:
        evaluator, show = self._evaluator_for(tool), self.workspace.display
        evaluated = [
            *(
                _finding(show(path), [evaluator.write(path)], writes=(path,))
                for path in effects.writes
            ),
            *(
                _finding(show(path), [evaluator.read(path)], "reads only", reads=(path,))
                for path in effects.reads
                if path not in effects.writes
            ),
            *(_finding(url, [evaluator.fetch(url, effects.reaches)]) for url in effects.fetches),
            *_joined(filter(None, map(self._evaluate_act, acts))),
        ]
        if place := effects.connects:
            return [_finding(place, [evaluator.connection(place, effects.reaches)])]
        if effects.server is not None:
            return [*evaluated, _finding(tool, [evaluator.server(effects.server)])]
        if effects.input_to:
            typing = self._evaluator_for("bash").job_input(effects.input_to)
            evaluated.append(_finding(tool, [typing]))
        whole = evaluator.tool(effects.runs, effects.chooses)
        if whole is not NO_OBJECTION and all(
            finding.rule != whole.rule for finding, _ in evaluated
        ):
            evaluated.append(_finding(tool, [whole]))
        return evaluated

    def _evaluate_act(self, act: Act) -> _Evaluated | None:
        evaluator = self._evaluator_for("bash")
        note = act.note or " and ".join(
            f"{verb} {_some([evaluator.display(path) for path in paths])}"
            for verb, paths in (("writes", act.writes), ("deletes", act.deletes))
            if paths
        )
        is_granted = act.kind is not ActKind.PROVEN
        rulings = [
            evaluator.command(act, note),
            *(evaluator.write(path, is_granted=is_granted) for path in act.writes),
            *(evaluator.write(path, "deletes", is_granted=is_granted) for path in act.deletes),
            *(evaluator.read(path) for path in act.reads),
            *(evaluator.read(path, shows_content=False) for path in act.lists),
            *(evaluator.read(path, is_sure=False) for path in act.mentions),
            *self._evaluate_trees(act, evaluator),
        ]
        if act.is_guess:
            rulings = [r for r in rulings if r.risk >= Risk.HIGH or r.verdict is Verdict.DENY]
            rulings = rulings or [r for r in [evaluator.command(act, note)] if r.rule]
            if not rulings:
                return None
        return _finding(act.subject, rulings, note, act.reads, act.writes, act.deletes)

    def _evaluate_trees(self, act: Act, evaluator: RuleEvaluator) -> Iterator[Ruling]:
        is_ruled = evaluator.is_ruled if evaluator.stops_reads else None
        for tree in act.trees if is_ruled or self.mode is not Mode.BYPASS else ():
            scan = scan_tree(tree, self.workspace.root, evaluator.is_secret, is_ruled)
            yield from (
                evaluator.read(path, shows_content=tree.shows_content) for path in scan.files
            )
            if scan.has_odd_name:
                yield evaluator.unchecked("is given a file whose name it would misread")
            elif not scan.is_complete and (is_ruled or tree.splits_names is not None):
                yield evaluator.unchecked("goes through too many files to check them all")

    def _decide(
        self, evaluated: list[_Evaluated], effects: Effects, acts: Sequence[Act]
    ) -> Decision:
        findings = tuple(finding for finding, _ in evaluated)
        verdict = max((f.verdict for f in findings), key=_STRICTNESS.index, default=Verdict.ALLOW)
        risk = max((finding.risk for finding in findings), default=Risk.NONE)
        deciding = [f for f in findings if f.verdict is verdict and (f.risk or f.rule)]
        deciding.sort(key=lambda finding: -finding.risk)
        has_reads = any(finding.note == "reads only" for finding in findings)
        reason = _some([f.note for f in deciding], "; ")
        lacks_sandbox = self.mode is Mode.AUTO and not self.has_sandbox
        if acts and lacks_sandbox and verdict is Verdict.ASK:
            reason += NO_SANDBOX
        changes = any(act.kind in (ActKind.RUNS, ActKind.OPAQUE) or act.writes for act in acts)
        changes = changes or bool(effects.writes or effects.fetches or effects.connects)
        changes = changes or effects.server is not None
        impact = impact_of(acts, effects.runs or "")
        if effects.input_to:
            changes, impact = True, evolve(impact, is_exact=False, may_move=True)
        return Decision(
            verdict,
            reason or ("reads only" if has_reads else "changes nothing"),
            risk,
            findings=findings,
            rule=next((finding.rule for finding in deciding if finding.rule), ""),
            is_read_only=not changes,
            is_sandboxed=self._is_sandboxed(effects),
            impact=impact,
        )

    def _proposals(
        self, evaluated: list[_Evaluated], effects: Effects, acts: Sequence[Act], tool: str
    ) -> tuple[str, ...]:
        """Return the rules to offer, once it is seen that they would let this very call run."""
        open_ones = [r for _, rulings in evaluated for r in rulings if not r.verdict.runs_unasked]
        texts = tuple(dict.fromkeys(ruling.proposal for ruling in open_ones))
        if not texts or "" in texts or len(texts) > _MAX_PROPOSALS:
            return ()
        try:
            rules = [parse_rule(text) for text in texts]
        except BadRule:
            return ()
        trial = evolve(self)
        for name in {tool, "bash" if acts else tool}:
            trial._evaluators[name] = self._evaluator_for(name).with_allow_rules(rules)
        granted = trial._evaluate(effects, acts, tool)
        return texts if all(finding.verdict.runs_unasked for finding, _ in granted) else ()


def warm_up() -> None:
    """Load the parser, and compile what the first decision would have to."""
    acts_of(Effects(runs="sed -n p"), Workspace(Path("/")), Path("/"))


def _finding(
    subject: str,
    rulings: list[Ruling],
    note: str = "",
    reads: tuple[Path, ...] = (),
    writes: tuple[Path, ...] = (),
    deletes: tuple[Path, ...] = (),
) -> _Evaluated:
    """Sum up the rulings on one subject by the strictest."""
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


def _joined(evaluated: Iterable[_Evaluated]) -> list[_Evaluated]:
    """Make one finding of a part that was judged several times, as in a loop."""
    groups: dict[str, list[_Evaluated]] = {}
    for one in evaluated:
        groups.setdefault(one[0].subject, []).append(one)
    return [
        _finding(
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
    return some_of(list(dict.fromkeys(texts)), _MAX_NAMED, joint)
