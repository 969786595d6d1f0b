"""Applies the rules and the mode to one command, path or URL."""

import copy
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from attrs import evolve

from agentrepl.core.addresses import first_private, spelled_by
from agentrepl.core.decision import Mode, Risk, Verdict
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import Rule, Rules
from agentrepl.policy import paths
from agentrepl.policy.matching import (
    PathRule,
    allows_command,
    matches_host,
    path_rule,
    stops_command,
    stops_script,
    stops_text,
)
from agentrepl.policy.rule_proposals import propose_command, propose_path
from agentrepl.policy.shell.acts import Act, Kind

_Lists = dict[Verdict, list[PathRule]]
_STRICT, _LENIENT = (Verdict.DENY, Verdict.ASK), (Verdict.NOTIFY, Verdict.ALLOW)


@frozen
class Ruling:
    verdict: Verdict
    risk: Risk
    note: str
    rule: str = ""
    proposal: str = ""


FINE = Ruling(Verdict.ALLOW, Risk.NONE, "")


class RuleEvaluator:
    """For one tool's calls. Safe to share between threads."""

    def __init__(
        self,
        mode: Mode,
        workspace: Workspace,
        is_our_file: Callable[[Path], bool],
        rules: Rules,
        tool: str,
        *,
        has_sandbox: bool,
    ) -> None:
        self._mode, self._workspace, self._tool = mode, workspace, tool
        self._is_our_file = is_our_file
        self._is_sandboxed = mode is Mode.AUTO and has_sandbox and tool == "bash"
        self._rules = {
            Verdict.DENY: rules.deny,
            Verdict.ASK: () if mode is Mode.BYPASS else rules.ask,
            Verdict.NOTIFY: rules.notify,
            Verdict.ALLOW: rules.allow,
        }
        self._reads, self._writes = self._path_rules("read"), self._path_rules("edit")
        self._read_stops = [rule for verdict in _STRICT for rule in self._reads[verdict]]
        self._secrets = paths.as_prefixes(paths.home_secrets())
        self._protected = paths.as_prefixes(paths.protected_paths(workspace))

    def granting(self, rules: Iterable[Rule]) -> "RuleEvaluator":
        """With more allow rules. It spares resolving the guarded places again."""
        scales = copy.copy(self)
        scales._rules = {**self._rules, Verdict.ALLOW: (*self._rules[Verdict.ALLOW], *rules)}
        scales._reads, scales._writes = scales._path_rules("read"), scales._path_rules("edit")
        return scales

    def _path_rules(self, family: str) -> _Lists:
        def applies(rule: Rule) -> bool:
            is_own = self._tool != "bash" or rule.pattern is None  # else the pattern is a command
            return rule.is_for(family) or (is_own and rule.is_for(self._tool))

        return {
            verdict: [
                path_rule(rule, self._workspace.root, is_strict=verdict in _STRICT)
                for rule in rules
                if applies(rule)
            ]
            for verdict, rules in self._rules.items()
        }

    @property
    def stops_reads(self) -> bool:
        return bool(self._read_stops)

    @property
    def read_stops(self) -> list[PathRule]:
        return self._read_stops

    def is_ruled(self, path: str) -> bool:
        """Whether a rule denies reading it, or asks first."""
        return any(rule.matches(path) for rule in self._read_stops)

    def is_secret(self, path: str) -> bool:
        return self._mode is not Mode.BYPASS and self._looks_secret(path)

    def _looks_secret(self, path: str) -> bool:
        return paths.is_secret(path) or paths.is_under(path, self._secrets)

    def tool(self, script: str | None = None) -> Ruling:
        """Apply the rules that name the whole tool, or that span the commands of its `script`."""
        for verdict in (*_STRICT, Verdict.NOTIFY):
            for rule in self._rules[verdict]:
                if rule.pattern is None and rule.is_for(self._tool):
                    return _by_rule(verdict, rule, Risk.NONE, f"uses {self._tool}")
                if script and stops_script(rule, script):
                    return _by_rule(verdict, rule, Risk.MEDIUM, "runs these commands")
        return FINE

    def read(self, path: Path, *, shows_content: bool = True, is_sure: bool = True) -> Ruling:
        """Without `is_sure`, a program was only given its name, so being outside is no matter."""
        text = str(path)
        is_secret = shows_content and self._looks_secret(text)
        is_ours = not is_sure or self._workspace.contains(path) or self._is_our_file(path)
        if is_ours and not is_secret and not any(self._reads.values()):
            return FINE
        note = f"{'reads' if is_sure else 'is given'} {self.shown(path)}"
        note += ", which may hold secrets" if is_secret else ""
        risk = Risk.HIGH if is_secret else Risk.NONE if is_ours else Risk.LOW
        for verdict, rules in self._reads.items():
            for rule in rules:
                if rule.matches(text) and (rule.is_strict or not is_secret or rule.names(path)):
                    is_needless = verdict is Verdict.ALLOW and risk is Risk.NONE
                    return FINE if is_needless else _by_rule(verdict, rule.rule, risk, note)
        if risk is Risk.NONE:
            return FINE
        proposal = propose_path("read", path, self._workspace, is_exact=True)
        return self._by_mode(risk, note, proposal, is_let=self._is_sandboxed and not is_secret)

    def write(self, path: Path, verb: str = "writes", *, is_granted: bool = False) -> Ruling:
        """With `is_granted`, the command's own ruling covers an ordinary file of the workspace."""
        text, is_inside = str(path), self._workspace.contains(path)
        below = path.relative_to(self._workspace.root) if is_inside else path
        is_protected = paths.has_protected_name(below) or paths.is_under(text, self._protected)
        is_secret = self._looks_secret(text)
        note = f"{verb} {self.shown(path)}"
        note += ", which is protected" if is_protected else ""
        note += ", which may hold secrets" if is_secret and not is_protected else ""
        risk = Risk.HIGH if is_protected or is_secret or not is_inside else Risk.LOW
        # An edit shows the file, and a move would take it out of a rule's reach.
        for rule in (*self._writes[Verdict.DENY], *self._reads[Verdict.DENY]):
            if rule.matches(text):
                return _by_rule(Verdict.DENY, rule.rule, risk, note)
        if self._mode is Mode.PLAN:
            return self._by_mode(risk, note)
        for verdict in (Verdict.ASK,) if is_protected else (Verdict.ASK, *_LENIENT):
            for rule in self._writes[verdict]:
                if rule.matches(text) and (rule.is_strict or not is_secret or rule.names(path)):
                    return _by_rule(verdict, rule.rule, risk, note)
        if is_protected:
            return self._by_mode(risk, note)
        if is_granted and risk is Risk.LOW:
            return FINE
        is_edit = self._mode in (Mode.EDITS, Mode.AUTO) and self._tool != "bash" and is_inside
        proposal = propose_path("edit", path, self._workspace, is_exact=is_secret)
        is_let = (is_edit or self._is_sandboxed) and not is_secret
        return self._by_mode(risk, note, proposal, is_let=is_let)

    def fetch(self, url: str, reaches: str) -> Ruling:
        try:
            # Parsers disagree about where the host ends in a URL with a backslash or a blank.
            is_plain = url.isprintable() and not {"\\", " "}.intersection(url)
            host = (urlsplit(url).hostname or "") if is_plain else ""
        except ValueError:
            host = ""
        private = reaches or first_private(spelled_by(host))
        note = f"fetches {url}" + (f", at {private}" if private else "")
        for verdict in _STRICT if private else self._rules:
            for rule in self._rules[verdict]:
                is_match = matches_host(rule, host) if host else verdict in _STRICT
                if is_match and rule.is_for("web_fetch", self._tool):
                    return _by_rule(verdict, rule, Risk.HIGH if private else Risk.LOW, note)
        if private:
            return self._by_mode(Risk.HIGH, note)
        is_name = host and not {"*", "?"}.intersection(host)
        return self._by_mode(Risk.LOW, note, f"web_fetch({host.rstrip('.')})" if is_name else "")

    def server(self, name: str) -> Ruling:
        """For an MCP server's tool. No rule lets it through in plan mode."""
        note = f"calls the MCP server {name}"
        for verdict in (Verdict.DENY,) if self._mode is Mode.PLAN else self._rules:
            for rule in self._rules[verdict]:
                if rule.pattern is None and rule.is_for(self._tool):
                    return _by_rule(verdict, rule, Risk.MEDIUM, note)
        return self._by_mode(Risk.MEDIUM, note, self._tool)

    def command(self, act: Act, note: str) -> Ruling:
        if stop := self._stop(act, note):
            return stop
        if act.is_guess and act.risk < Risk.CRITICAL:
            return FINE
        is_grantable = act.risk < Risk.CRITICAL and (
            self._mode is not Mode.PLAN or act.kind in (Kind.PROVEN, Kind.REVEALS)
        )
        forms = () if act.kind is Kind.OPAQUE else act.forms
        for verdict in _LENIENT if is_grantable else ():
            is_needed = act.kind is not Kind.PROVEN or verdict is Verdict.NOTIFY
            for rule in self._command_rules(verdict) if is_needed else ():
                if rule.pattern is None or any(allows_command(rule, words) for words in forms):
                    return _by_rule(verdict, rule, act.risk, note)
        if act.kind is Kind.PROVEN:
            return evolve(FINE, note=note)
        proposal = "" if act.kind is Kind.OPAQUE else propose_command(act)
        is_let = self._is_sandboxed and act.kind is not Kind.REVEALS
        return self._by_mode(act.risk, note, proposal, is_let=is_let)

    def _stop(self, act: Act, note: str) -> Ruling | None:
        suspect = self._read_stops[0].rule if self._read_stops and act.reads_unknown else None
        for verdict in _STRICT:
            for rule in self._command_rules(verdict):
                answers = [stops_command(rule, words) for words in act.spellings]
                answers.append(rule.is_textual and stops_text(rule, act.subject))
                if rule.pattern is None or True in answers:
                    return self._stopped(_by_rule(verdict, rule, act.risk, note), act)
                if None in answers or (act.kind is Kind.OPAQUE and not act.spellings):
                    suspect = suspect or rule
        if suspect is None or act.is_guess:
            return None
        note = f"{note}, so the rule {suspect.text} may apply"
        return self._stopped(Ruling(Verdict.ASK, act.risk, note, suspect.text), act)

    def _stopped(self, ruling: Ruling, act: Act) -> Ruling:
        """A rule that asks never makes a command easier to run than it would be without."""
        if ruling.verdict is Verdict.ASK and act.kind in (Kind.RUNS, Kind.OPAQUE):
            if self._mode is Mode.PLAN:
                return self._by_mode(act.risk, ruling.note)
            if act.risk is Risk.CRITICAL:
                return evolve(ruling, verdict=Verdict.ASK_TWICE)
        return ruling

    def _command_rules(self, verdict: Verdict) -> Iterable[Rule]:
        return (rule for rule in self._rules[verdict] if rule.is_for("bash"))

    def doubt(self, note: str) -> Ruling:
        """For files that could not all be checked."""
        if self._read_stops:
            return Ruling(Verdict.ASK, Risk.MEDIUM, note)
        return self._by_mode(Risk.MEDIUM, note, is_let=self._is_sandboxed)

    def _by_mode(self, risk: Risk, note: str, proposal: str = "", is_let: bool = False) -> Ruling:
        if self._mode is Mode.PLAN:
            return Ruling(Verdict.DENY, risk, f"{note}: plan mode does not allow that")
        if self._mode is Mode.BYPASS or (is_let and risk < Risk.CRITICAL):
            return Ruling(Verdict.NOTIFY if risk >= Risk.HIGH else Verdict.ALLOW, risk, note)
        if risk is Risk.CRITICAL:
            return Ruling(Verdict.ASK_TWICE, risk, note)
        return Ruling(Verdict.ASK, risk, note, proposal=proposal)

    def shown(self, path: Path) -> str:
        if path == self._workspace.root:
            return "the whole workspace"
        text = self._workspace.display(path).rstrip("/") + ("/" if os.path.isdir(path) else "")
        return text if self._workspace.contains(path) else f"{text} (outside the workspace)"


def _by_rule(verdict: Verdict, rule: Rule, risk: Risk, note: str) -> Ruling:
    if verdict in _STRICT:
        note += (
            f": the rule {rule.text} {'denies that' if verdict is Verdict.DENY else 'asks first'}"
        )
    return Ruling(verdict, risk, note, rule.text)
