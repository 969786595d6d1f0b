"""Applies the rules and the mode to one command, path or URL, and proposes a rule to allow it.

The proposal is what "always" would add: as wide as is useful and safe.
"""

import copy
import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

from attrs import evolve

from agentrepl.core.addresses import describe_private, literal_addresses
from agentrepl.core.decision import Mode, Risk, Verdict
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.regex import lazy_regex
from agentrepl.core.rules import MAX_CHARACTERS, NAME_TOOLS, NETWORK, Rule, Rules
from agentrepl.policy import paths
from agentrepl.policy.matching import (
    PathRule,
    allows_act,
    escape,
    host_of,
    matches_host,
    matches_name,
    path_rule,
    stops_command,
    stops_script,
    stops_text,
)
from agentrepl.policy.shell.acts import INTERPRETER, TAKE_CODE, Act, ActKind, Word

_NAME = r"[a-zA-Z][\w:.-]*"
_TOOLS = (
    "pytest|ruff|mypy|pyright|black|isort|flake8|pylint|tsc|tsgo|eslint|prettier|biome|jest|vitest"
    "|mocha|rspec|rubocop|phpunit|ctest|shellcheck|gofmt|golangci-lint|rustfmt|mkdir|touch|ty"
)
_PYTHON = r"(\S*/)?python[\d.]*"
# The start of a command that may be followed by anything. What is not here is proposed exactly.
_WIDE = lazy_regex(
    rf"""(
      (?:(?:uv|poetry|pdm|pipenv)\ run\ |(?:bundle|pnpm)\ exec\ |npx\ |bunx\ )?
      (?: (?:\S*/)?(?:{_TOOLS})
        | {_PYTHON}\ -m\ (?:{_TOOLS}|unittest|py_compile|compileall|doctest|json\.tool)
        | (?:{_PYTHON}|node|tsx|ruby|bash|sh)\ [\w./][\w./-]*\.(?:py|[cm]?js|ts|rb|sh) )
    | git\ (?:add|commit|merge|cherry-pick|revert|mv|switch|checkout\ -b|restore\ --staged
        |stash\ (?:push|pop|apply)|fetch\ origin)
    | (?:npm|pnpm|yarn|bun)\ (?:run\ {_NAME}|test|build|lint|ls|list|outdated|view)
    | cargo\ (?:build|check|test|clippy|fmt|doc|bench|tree) | go\ (?:build|test|vet|fmt|list)
    | (?:make|just|mvn|gradle|\./gradlew|\./mvnw)\ (?:test|check|build|lint|compile)
    | (?:dotnet|swift|mix|deno)\ (?:build|test) | (?:uv\ )?pip3?\ (?:list|show|freeze)
    | gh\ (?:pr|issue|run|repo|release)\ (?:view|list|diff|checks|status)
    | docker\ (?:compose\ )?(?:ps|logs|images) | \./[\w./-]+
    )(?=\ |$)""",
    re.VERBOSE,
)

_RulesByVerdict = dict[Verdict, list[PathRule]]
_EDITING = (Mode.EDITS, Mode.AUTO)
_STRICT, _LENIENT = (Verdict.DENY, Verdict.ASK), (Verdict.NOTIFY, Verdict.ALLOW)


@frozen
class Ruling:
    """Holds the verdict on one thing, with the rule that gave it or one that would allow it."""

    verdict: Verdict
    risk: Risk
    note: str
    rule: str = ""
    proposal: str = ""


NO_OBJECTION = Ruling(Verdict.ALLOW, Risk.NONE, "")


class RuleEvaluator:
    """Rules on the parts of one tool's calls. It is safe to share between threads."""

    def __init__(
        self,
        mode: Mode,
        workspace: Workspace,
        is_our_file: Callable[[Path], bool],
        rules: Rules,
        tool: str,
        *,
        has_sandbox: bool,
        is_temporary: Callable[[Path], bool],
    ) -> None:
        self._mode, self._workspace, self._tool = mode, workspace, tool
        self._is_our_file = is_our_file
        self._is_temporary = is_temporary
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

    def with_allow_rules(self, rules: Iterable[Rule]) -> "RuleEvaluator":
        """Return a copy with more allow rules, without resolving the guarded places again."""
        wider = copy.copy(self)
        wider._rules = {**self._rules, Verdict.ALLOW: (*self._rules[Verdict.ALLOW], *rules)}
        wider._reads, wider._writes = wider._path_rules("read"), wider._path_rules("edit")
        return wider

    def _path_rules(self, family: str) -> _RulesByVerdict:
        def applies(rule: Rule) -> bool:
            is_own = self._tool != "bash" or rule.pattern is None  # else the pattern is a command
            return rule.is_for(family) or (
                is_own and not rule.is_textual and rule.is_for(self._tool)
            )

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
        """Return the rules that deny a read, or ask first."""
        return self._read_stops

    def is_ruled(self, path: str) -> bool:
        """Tell whether a rule denies reading a path, or asks first."""
        return any(rule.matches(path) for rule in self._read_stops)

    def is_secret(self, path: str) -> bool:
        return self._mode is not Mode.BYPASS and self._looks_secret(path)

    def is_protected_place(self, path: Path) -> bool:
        """Tell whether a resolved path lies in a protected place, whatever its own name."""
        return paths.is_under(str(path), self._protected)

    def _looks_secret(self, path: str) -> bool:
        return paths.is_secret(path) or paths.is_under(path, self._secrets)

    def tool(self, script: str | None = None, chosen: str = "") -> Ruling:
        """Apply the rules that name the whole tool, or that span the commands of its `script`.

        Those that name the `chosen` subagent or skill apply too, and all do if that is not known.
        """
        for verdict in (*_STRICT, Verdict.NOTIFY):
            for rule in self._rules[verdict]:
                if rule.pattern is None and rule.is_for(self._tool):
                    return _by_rule(verdict, rule, Risk.NONE, f"uses {self._tool}")
                is_by_name = self._tool in NAME_TOOLS and rule.tool == self._tool
                if is_by_name and (not chosen or matches_name(rule, chosen)):
                    what = "starts the subagent" if self._tool == "task" else "loads the skill"
                    return _by_rule(verdict, rule, Risk.NONE, f"{what} {chosen[:80]}".rstrip())
                if script and stops_script(rule, script):
                    return _by_rule(verdict, rule, Risk.MEDIUM, "runs these commands")
        return NO_OBJECTION

    def read(self, path: Path, *, shows_content: bool = True, is_sure: bool = True) -> Ruling:
        """Rule on reading a path.

        Without `is_sure`, a program was only given its name, so being outside is no matter.
        """
        text = str(path)
        is_secret = shows_content and self._looks_secret(text)
        is_ours = not is_sure or self._workspace.contains(path) or self._is_our_file(path)
        is_ours = is_ours or self._is_temporary(path)
        if is_ours and not is_secret and not any(self._reads.values()):
            return NO_OBJECTION
        note = f"{'reads' if is_sure else 'is given'} {self.display(path)}"
        note += ", which may hold secrets" if is_secret else ""
        risk = Risk.HIGH if is_secret else Risk.NONE if is_ours else Risk.LOW
        for verdict, rules in self._reads.items():
            for rule in rules:
                if rule.matches(text) and (rule.is_strict or not is_secret or rule.names(path)):
                    is_needless = verdict is Verdict.ALLOW and risk is Risk.NONE
                    return NO_OBJECTION if is_needless else _by_rule(verdict, rule.rule, risk, note)
        if risk is Risk.NONE:
            return NO_OBJECTION
        wanted = path if is_secret else _folder_to_read(path, self._workspace)
        proposal = _propose_path("read", wanted, self._workspace, is_exact=True)
        return self._by_mode(risk, note, proposal, mode_allows=self._is_sandboxed and not is_secret)

    def write(self, path: Path, verb: str = "writes", *, is_granted: bool = False) -> Ruling:
        """Rule on writing or deleting a path.

        With `is_granted`, the command's own ruling covers an ordinary file of the workspace.
        """
        text, is_inside, root = str(path), self._workspace.contains(path), self._workspace.root
        below = path.relative_to(root) if path.is_relative_to(root) else path
        is_inside = is_inside or self._is_temporary(path)
        is_protected = paths.has_protected_name(below) or self.is_protected_place(path)
        is_secret = self._looks_secret(text)
        note = f"{verb} {self.display(path)}"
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
            return NO_OBJECTION
        is_edit = self._mode in _EDITING and self._tool != "bash" and is_inside
        proposal = _propose_path("edit", path, self._workspace, is_exact=is_secret)
        mode_allows = (is_edit or self._is_sandboxed) and not is_secret
        return self._by_mode(risk, note, proposal, mode_allows=mode_allows)

    def fetch(self, url: str, reaches: str) -> Ruling:
        """Rule on fetching a URL. No rule allows one that `reaches` a private address."""
        host = host_of(url)
        private = reaches or describe_private(literal_addresses(host))
        return self._reach(("web_fetch", self._tool), host, private, f"fetches {url}")

    def connection(self, place: str, reaches: str) -> Ruling:
        """Rule on a sandboxed command's connection to `host:port`, as on a fetch."""
        host = place.rpartition(":")[0].strip("[]")
        return self._reach((NETWORK,), host, reaches, f"connects to {place}")

    def _reach(self, tools: tuple[str, ...], host: str, private: str, note: str) -> Ruling:
        note += f", at {private}" if private else ""
        for verdict in _STRICT if private else self._rules:
            for rule in self._rules[verdict]:
                is_match = matches_host(rule, host) if host else verdict in _STRICT
                if is_match and rule.is_for(*tools):
                    return _by_rule(verdict, rule, Risk.HIGH if private else Risk.LOW, note)
        if private:
            return self._by_mode(Risk.HIGH, note)
        is_name = host and not {"*", "?"}.intersection(host)
        return self._by_mode(Risk.LOW, note, f"{tools[0]}({host.rstrip('.')})" if is_name else "")

    def server(self, name: str) -> Ruling:
        """Rule on calling an MCP server's tool. No rule lets it through in plan mode."""
        is_mcp = self._tool.startswith("mcp__") or not self._tool
        note = f"calls the MCP server {name}" if is_mcp else f"is {name}'s own, and may do anything"
        for verdict in (Verdict.DENY,) if self._mode is Mode.PLAN else self._rules:
            for rule in self._rules[verdict]:
                if rule.pattern is None and rule.is_for(self._tool):
                    return _by_rule(verdict, rule, Risk.MEDIUM, note)
        return self._by_mode(Risk.MEDIUM, note, self._tool)

    def job_input(self, job_id: str) -> Ruling:
        """Rule on typing into a job. It could run anything, so no pattern can allow that."""
        note = f"types into {job_id[:80]}, which may run it"
        for verdict in (Verdict.DENY,) if self._mode is Mode.PLAN else self._rules:
            for rule in self._rules[verdict]:
                if rule.pattern is None and rule.is_for("bash", "bash_input"):
                    return _by_rule(verdict, rule, Risk.MEDIUM, note)
        return self._by_mode(Risk.MEDIUM, note, mode_allows=self._is_sandboxed)

    def command(self, act: Act, note: str) -> Ruling:
        """Rule on running one part of a command, apart from the files that it touches."""
        if stop := self._stop(act, note):
            return stop
        if act.is_guess and act.risk < Risk.CRITICAL:
            return NO_OBJECTION
        is_grantable = act.risk < Risk.CRITICAL and (
            self._mode is not Mode.PLAN or act.kind in (ActKind.PROVEN, ActKind.REVEALS)
        )
        for verdict in _LENIENT if is_grantable else ():
            is_needed = act.kind is not ActKind.PROVEN or verdict is Verdict.NOTIFY
            for rule in self._command_rules(verdict) if is_needed else ():
                if rule.pattern is None or allows_act(rule, act):
                    return _by_rule(verdict, rule, act.risk, note)
        if act.kind is ActKind.PROVEN:
            return evolve(NO_OBJECTION, note=note)
        proposal = "" if act.kind is ActKind.OPAQUE else _propose_command(act)
        # Where it creates them is ruled on apart, as for any write.
        is_edit = act.only_creates and act.kind is ActKind.RUNS and self._mode in _EDITING
        is_confined = act.kind is not ActKind.REVEALS and not act.needs_consent
        mode_allows = is_edit or (self._is_sandboxed and is_confined)
        return self._by_mode(act.risk, note, proposal, mode_allows=mode_allows)

    def _stop(self, act: Act, note: str) -> Ruling | None:
        """Apply the deny and ask rules. One that may match, for all that is known, asks."""
        suspect = self._read_stops[0].rule if self._read_stops and act.reads_unknown else None
        for verdict in _STRICT:
            for rule in self._command_rules(verdict):
                answers = [stops_command(rule, words) for words in act.spellings]
                answers.append(rule.is_textual and stops_text(rule, act.subject))
                if rule.pattern is None or True in answers:
                    return self._stopped(_by_rule(verdict, rule, act.risk, note), act)
                if None in answers or (act.kind is ActKind.OPAQUE and not act.spellings):
                    suspect = suspect or rule
        if suspect is None or act.is_guess:
            return None
        note = f"{note}, so the rule {suspect.text} may apply"
        return self._stopped(Ruling(Verdict.ASK, act.risk, note, suspect.text), act)

    def _stopped(self, ruling: Ruling, act: Act) -> Ruling:
        """Keep a rule that asks from making a command easier to run than it would be without."""
        if ruling.verdict is Verdict.ASK and act.kind in (ActKind.RUNS, ActKind.OPAQUE):
            if self._mode is Mode.PLAN:
                return self._by_mode(act.risk, ruling.note)
            if act.risk is Risk.CRITICAL:
                return evolve(ruling, verdict=Verdict.ASK_TWICE)
        return ruling

    def _command_rules(self, verdict: Verdict) -> Iterable[Rule]:
        return (rule for rule in self._rules[verdict] if rule.is_for("bash"))

    def unchecked(self, note: str) -> Ruling:
        """Rule on files that could not all be checked."""
        if self._read_stops:
            return Ruling(Verdict.ASK, Risk.MEDIUM, note)
        return self._by_mode(Risk.MEDIUM, note, mode_allows=self._is_sandboxed)

    def _by_mode(
        self, risk: Risk, note: str, proposal: str = "", mode_allows: bool = False
    ) -> Ruling:
        """Rule on something that no rule covers."""
        if self._mode is Mode.PLAN:
            return Ruling(Verdict.DENY, risk, f"{note}: plan mode does not allow that")
        if self._mode is Mode.BYPASS or (mode_allows and risk < Risk.CRITICAL):
            return Ruling(Verdict.NOTIFY if risk >= Risk.HIGH else Verdict.ALLOW, risk, note)
        if risk is Risk.CRITICAL:
            return Ruling(Verdict.ASK_TWICE, risk, note)
        return Ruling(Verdict.ASK, risk, note, proposal=proposal)

    def display(self, path: Path) -> str:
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


def _propose_command(act: Act) -> str:
    """Return the rule to offer for a command, or "" where none would say what it allows."""
    if not act.forms:
        return ""
    words = act.forms[0]
    count = next((at for at, w in enumerate(words) if not re.match(r"\w+=", w.text)), len(words))
    plain = [w.text if w.is_plain and not re.search(r"\s", w.text) else "\n" for w in words[count:]]
    wide = _WIDE.match(" ".join(plain)) if act.risk < Risk.HIGH else None
    kept = words[: count + wide[1].count(" ") + 1] if wide else words
    written = [_written(word) for word in kept]
    if not all(written) or (not wide and (written[-1] == "*" or _takes_code_from_input(plain))):
        return ""
    rule = f"bash({' '.join(written)}{' *' if wide else ''})"
    return rule if len(rule) <= MAX_CHARACTERS else ""


def _takes_code_from_input(texts: list[str]) -> bool:
    name = os.path.basename(texts[0]) if texts else ""
    runners = [at for at, t in enumerate(texts) if INTERPRETER.fullmatch(os.path.basename(t))]
    if name in TAKE_CODE:
        runners = [0]
    rest = texts[runners[0] + 1 :] if runners else ["script"]
    is_piped = "-" in rest or "/dev/stdin" in rest or "-s" in rest
    return is_piped or all(text.startswith("-") and text != "--version" for text in rest)


def _written(word: Word) -> str:
    if not (word.is_known and word.text.isprintable()):
        return ""
    if word.is_glob:
        return word.text if re.fullmatch(r"[\w./*?=@%+,-]+", word.text) else ""
    return shlex.quote(word.text)


def _folder_to_read(path: Path, workspace: Workspace) -> Path:
    """Return the folder of a file, whose neighbours are likely to be wanted next.

    A folder that holds the home or the workspace, or lies at the root, is too much to offer.
    """
    folder, home = path.parent, Path(os.path.realpath(Path.home()))
    is_broad = len(folder.parts) <= 2 or any(
        place.is_relative_to(folder) for place in (home, workspace.root)
    )
    return path if is_broad or not os.path.isfile(path) else folder


def _propose_path(tool: str, path: Path, workspace: Workspace, *, is_exact: bool) -> str:
    """Return the rule to offer for a path, or "" if there is none.

    It covers the path's top folder in the workspace. Outside, or with `is_exact`, it covers no more
    than the file or folder itself.
    """
    if not str(path).isprintable():
        return ""
    if workspace.root in path.parents:
        first, *rest = path.relative_to(workspace.root).parts
        if rest and not is_exact:
            return f"{tool}({'/' if first[0] in '!#~ ' else ''}{escape(first)}/**)"
        return f"{tool}(/{escape(workspace.display(path))})"
    home = Path(os.path.realpath(Path.home()))
    if home.is_relative_to(path):
        return ""
    text = f"~/{path.relative_to(home)}" if path.is_relative_to(home) else f"/{path}"
    return f"{tool}({escape(text)}{'/**' if os.path.isdir(path) else ''})"
