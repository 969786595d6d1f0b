"""Goes through a script as bash would, keeping track of its folder and its variables."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from agentrepl.core.decision import Risk
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.shell import syntax
from agentrepl.policy.shell.acts import (
    INTERPRETER,
    TAKE_CODE,
    Act,
    ActKind,
    Word,
    Words,
    WorkingFolder,
    program_name,
)
from agentrepl.policy.shell.parser import parsable_parts, parse
from agentrepl.policy.shell.programs import (
    SHOWS_ENVIRONMENT,
    Invocation,
    analyze_program,
    guess_acts,
    names_printed,
)
from agentrepl.policy.shell.syntax import RawWord, Script, Unproven
from agentrepl.policy.shell.trees import Tree
from agentrepl.policy.shell.words import (
    expand,
    expand_value,
    flatten_globs,
    is_inert,
    is_private,
    may_be_secret,
    resolve,
)

_MAX_FOLDERS = 4
_MAX_VALUE_CHARS = 1024  # each `a=$a$a` doubles one
_INHERITED = ("HOME", "TMPDIR", "USER")
_MOVERS = ("cd", "pushd", "popd", "eval")
_SETTERS = re.compile(
    r"source|\.|eval|export|unset|declare|typeset|local|readonly|read|mapfile|readarray|let|printf"
    r"|getopts|wait"
)
_SET = re.compile(r"( [-+][euxv]*o (pipefail|errexit|nounset|xtrace)| [-+][euxv]+)+")

_MAX_STEPS = 3_000
_MAX_ROUNDS = 200  # of a `for` loop, beyond which its variable counts as not known
_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")


def analyze_command(command: str, workspace: Workspace, cwd: Path) -> list[Act]:
    """List everything that a command may do, in the order of its text."""
    place = WorkingFolder(workspace, str(cwd))
    acts = _Interpreter(workspace, [_MAX_STEPS]).run(command, place, ())
    slow = next((at for at, act in enumerate(acts) if not act.is_quick), len(acts))
    return list(dict.fromkeys([*acts[:slow], *map(_as_late, acts[slow:])]))


def _as_late(act: Act) -> Act:
    return evolve(act, is_late=True) if act.writes or act.discards else act


@frozen
class ShellState:
    """Holds what is known of the shell at one point of a script.

    It is in one of `folders`, where None is any. With no folders, this point is not reached.
    """

    folders: tuple[str | None, ...]
    values: Mapping[str, str]  # of the variables that are known

    @staticmethod
    def at_start(folder: str | None, settings: Words) -> "ShellState":
        names = () if settings else _INHERITED
        return ShellState(
            (folder,), {name: os.environ[name] for name in names if name in os.environ}
        )

    def values_in(self, folder: str | None) -> Mapping[str, str]:
        return {**self.values, "PWD": folder} if folder else self.values

    def having(self, name: str, value: Word | None) -> "ShellState":
        """Return the state after a variable is set. None makes its value unknown."""
        values = {key: text for key, text in self.values.items() if key != name}
        if value and len(value.text) <= _MAX_VALUE_CHARS:
            if value.is_known:
                values[name] = value.text
            elif value.with_commit and is_private(name):
                values[name] = value.with_commit
        return evolve(self, values=values)

    def merged(self, other: "ShellState") -> "ShellState":
        """Return what is known where two branches meet."""
        if not (self.folders and other.folders):
            return self.or_else(other)
        folders = tuple(dict.fromkeys((*self.folders, *other.folders)))
        return ShellState(
            folders if len(folders) <= _MAX_FOLDERS else (None,),
            {name: text for name, text in self.values.items() if other.values.get(name) == text},
        )

    def or_else(self, other: "ShellState") -> "ShellState":
        return self if self.folders else other

    def after(self, words: Words) -> "ShellState":
        """Forget what a builtin that was not followed may have changed."""
        name = words[0].text
        is_setter = _SETTERS.fullmatch(name) and (name != "printf" or Word("-v") in words)
        kept = {k: v for k, v in self.values.items() if k in _INHERITED and name in ("source", ".")}
        return ShellState(
            (None,) if name in _MOVERS else self.folders, kept if is_setter else self.values
        )


@frozen
class _Outcome:
    passed: ShellState
    failed: ShellState
    prints: tuple[Tree, ...] = ()

    @property
    def either(self) -> ShellState:
        return self.passed.merged(self.failed)


class _Interpreter:
    """Collects the acts of one script. Nested scripts share its budget of steps."""

    def __init__(self, workspace: Workspace, steps_left: list[int], settings: Words = ()) -> None:
        self._workspace, self._steps_left, self._settings = workspace, steps_left, settings
        self._acts: list[Act] = []
        self._states: list[ShellState] = []  # every one that a command has left behind
        self._assigned: set[str] = set()

    def run(self, text: str, place: WorkingFolder, settings: Words) -> list[Act]:
        interpreter = _Interpreter(self._workspace, self._steps_left, settings)
        try:
            interpreter._script(parse(text), ShellState.at_start(place.folder, settings))
        except (Unproven, RecursionError) as error:
            note = str(error) if isinstance(error, Unproven) else "is nested too deeply to judge"
            interpreter._acts.append(Act(ActKind.OPAQUE, note, Risk.HIGH, text))
            interpreter._acts += self._salvaged(text, place)
            interpreter._acts += guess_acts(text, place, lambda *_: [])
        return interpreter._acts

    def _salvaged(self, text: str, place: WorkingFolder) -> list[Act]:
        """Guess at the acts, as if each part that can be parsed ran once, after those before it."""
        interpreter = _Interpreter(self._workspace, self._steps_left)
        state = ShellState.at_start(place.folder, ())
        with suppress(Unproven, RecursionError):
            for script in parsable_parts(text):
                state = interpreter._script(script, state).either
        return [evolve(act, is_guess=True) for act in interpreter._acts]

    def _script(self, script: Script, state: ShellState) -> _Outcome:
        outcome = _Outcome(state, state)
        for chain in script:
            before = outcome.either
            outcome = self._pipeline(chain.pipelines[0], before)
            for line in chain.pipelines[1:]:
                if line.joint == "&&":
                    then = self._pipeline(line, outcome.passed.or_else(outcome.failed))
                    outcome = _Outcome(then.passed, then.failed.merged(outcome.failed))
                else:
                    then = self._pipeline(line, outcome.failed.or_else(outcome.passed))
                    outcome = _Outcome(then.passed.merged(outcome.passed), then.failed)
            if chain.is_background:
                outcome = _Outcome(before, before)
        return outcome

    def _pipeline(self, line: syntax.Pipeline, state: ShellState) -> _Outcome:
        outcome, start = _Outcome(state, state), len(self._acts)
        for stage in line.stages:
            self._steps_left[0] -= 1
            if self._steps_left[0] < 0:
                raise Unproven("is too long to judge")
            outcome = self._stage(stage, state, outcome.prints)
        self._mark_downloads(start)
        if len(line.stages) > 1:
            return _Outcome(state, state)
        return _Outcome(outcome.failed, outcome.passed) if line.is_negated else outcome

    def _stage(
        self,
        stage: syntax.SimpleCommand | syntax.CompoundCommand,
        state: ShellState,
        fed: tuple[Tree, ...],
    ) -> _Outcome:
        is_quiet = all(r.text.replace(" ", "") == "2>/dev/null" for r in stage.redirects)
        seen = state
        if isinstance(stage, syntax.CompoundCommand):
            outcome = self._block(stage, state)
        else:
            for name, value in stage.assignments:  # what follows one may see the new value
                self._look_into(value, seen)
                seen = seen.having(name, None)
            outcome = self._simple(stage, state, fed if is_quiet else ())
        for redirect in stage.redirects:
            self._redirect(redirect, seen)
        # A redirect that fails keeps the command from running.
        return outcome if is_quiet else _Outcome(outcome.passed, outcome.failed.merged(state))

    def _mark_downloads(self, start: int) -> None:
        has_download = False
        for at, act in enumerate(self._acts[start:], start):
            words = act.spellings[0] if act.spellings else (Word(""),)
            name = program_name(words[0])
            takes_code = name in TAKE_CODE or (
                INTERPRETER.fullmatch(name)
                and all(w.text in ("-", "/dev/stdin") for w in words[1:2])
            )
            if has_download and takes_code:
                note = "runs what was just downloaded"
                self._acts[at] = evolve(act, kind=ActKind.OPAQUE, risk=Risk.CRITICAL, note=note)
            has_download |= name in ("curl", "wget")

    def _block(self, block: syntax.CompoundCommand, state: ShellState) -> _Outcome:
        for raw in block.words:
            self._look_into(raw, state)
        if block.kind == "loop":
            start = len(self._acts)
            after = self._loop(block, state)
            if not all(act.is_quick for act in self._acts[start:]):  # each comes round again
                self._acts[start:] = map(_as_late, self._acts[start:])
            return _Outcome(after, after)
        after = state
        for body in block.bodies:
            ended = self._script(body, after).either
            after = after.merged(ended) if block.kind == "branch" else ended
        return _Outcome(state, state) if block.kind == "subshell" else _Outcome(after, after)

    def _loop(self, block: syntax.CompoundCommand, state: ShellState) -> ShellState:
        """Go round a loop again, knowing less, until no round can start from anything new."""
        name, rounds = block.variable, [Word("", is_known=False)]
        if name:
            self._assign(name, block.text)
            found = [self._words(block.words, state, at, block.text) for at in state.folders]
            values = list(dict.fromkeys(word for words in found for word in flatten_globs(words)))
            rounds = values if 0 < len(values) <= _MAX_ROUNDS else rounds
        while True:
            first = len(self._states)
            for value in rounds:
                inside = state.having(name, value)
                for body in block.bodies:
                    inside = self._script(body, inside).either
            widened = state.having(name, None)
            for seen in self._states[first:]:
                widened = widened.merged(seen)
            if widened == state.having(name, None):
                return widened
            if widened.folders != state.folders:
                widened = evolve(widened, folders=(None,))
                if state.folders == (None,) and widened.values == state.having(name, None).values:
                    return widened
            state = widened

    def _assign(self, name: str, subject: str) -> None:
        self._assigned.add(name)
        if not is_private(name):
            note = f"sets {name}, which can change what runs"
            self._acts.append(Act(ActKind.OPAQUE, note, Risk.MEDIUM, subject))

    def _simple(
        self, simple: syntax.SimpleCommand, state: ShellState, fed: tuple[Tree, ...]
    ) -> _Outcome:
        for raw in simple.words:
            self._look_into(raw, state)
        outcomes = [self._simple_in(folder, simple, state, fed) for folder in state.folders]
        if len(outcomes) != 1:
            passed = failed = ShellState((), state.values)
            for outcome in outcomes:
                passed, failed = passed.merged(outcome.passed), failed.merged(outcome.failed)
            outcomes = [_Outcome(passed, failed)]
        self._states.append(outcomes[0].either)
        return outcomes[0]

    def _simple_in(
        self,
        folder: str | None,
        simple: syntax.SimpleCommand,
        state: ShellState,
        fed: tuple[Tree, ...],
    ) -> _Outcome:
        here = after = evolve(state, folders=(folder,))
        settings = list(self._settings)
        for name, raw in simple.assignments:
            value = expand_value(raw, after.values_in(folder))
            after = after.having(name, value)
            if not is_inert(setting := evolve(value, text=f"{name}={value.text}")):
                settings.append(setting)
                if not simple.words:
                    self._assign(name, simple.text)
        words = self._words(simple.words, state, folder, simple.text)
        if not words:
            return _Outcome(after, after)
        call = Invocation(words, WorkingFolder(self._workspace, folder), tuple(settings), fed)
        is_untouched = all(act.kind is ActKind.PROVEN for act in self._acts)
        if builtin := _apply_builtin(call, here, is_untouched):
            self._acts.append(evolve(builtin.act, subject=simple.text))
            self._assigned.update(builtin.assigned)
            return _Outcome(builtin.passed, builtin.failed)
        acts = analyze_program(call, self.run)
        self._acts += [evolve(act, subject=act.subject or simple.text) for act in acts]
        here = here.after(acts[0].spellings[0])
        return _Outcome(here, here, names_printed(call) if acts[0].kind is ActKind.PROVEN else ())

    def _words(
        self, raws: Sequence[RawWord], state: ShellState, folder: str | None, subject: str
    ) -> Words:
        values = state.values_in(folder)
        words = tuple(word for raw in raws for word in expand(raw, values, folder))
        # A glob lists folders, whatever is then done with the names.
        stems = {re.sub(r"[^/]*[*?\[].*", "", w.text, flags=re.DOTALL) for w in words if w.is_glob}
        stems |= {os.path.dirname(match.rstrip("/")) for word in words for match in word.matches}
        listed = [resolve(stem, folder) for stem in sorted(stems)]
        if outside := tuple(p for p in listed if p and not self._workspace.contains(p)):
            self._acts.append(Act(ActKind.PROVEN, "reads only", subject=subject, lists=outside))
        return words

    def _look_into(self, raw: RawWord, state: ShellState) -> None:
        for piece in raw:
            if isinstance(piece, syntax.Substitution):
                self._script(piece.script, state)
            elif isinstance(piece, syntax.Variable) and self._is_secret(piece.name, state):
                act = Act(ActKind.REVEALS, "may show a secret", Risk.MEDIUM, f"${piece.name}")
                self._acts.append(act)

    def _is_secret(self, name: str, state: ShellState) -> bool:
        is_ours = name in state.values or (name in self._assigned and name not in os.environ)
        return may_be_secret(name) and not is_ours

    def _redirect(self, redirect: syntax.Redirect, state: ShellState) -> None:
        self._look_into(redirect.target, state)
        if redirect.operator not in ("<<", "<<<"):
            for folder in state.folders:
                acts = _redirect_acts(redirect, state.values_in(folder), folder)
                self._acts += [evolve(act, subject=redirect.text) for act in acts]


def _redirect_acts(
    redirect: syntax.Redirect, values: Mapping[str, str], folder: str | None
) -> Iterator[Act]:
    for word in flatten_globs(expand(redirect.target, values, folder)):
        is_copy = redirect.operator in (">&", "<&")
        if word.is_known and word.text in (("0", "1", "2", "-") if is_copy else _STREAMS):
            continue
        # bash expands the target of `>&` twice.
        path = resolve(word.text, folder) if word.is_known and not is_copy else None
        if word.text.startswith(("/dev/tcp/", "/dev/udp/")):
            yield Act(ActKind.OPAQUE, "uses the network", Risk.HIGH)
        elif path is None:
            yield Act(ActKind.OPAQUE, "opens a file that is known only when it runs", Risk.MEDIUM)
        elif redirect.operator == "<":
            yield Act(ActKind.PROVEN, "reads only", reads=(path,))
        else:
            yield Act(ActKind.PROVEN, "", writes=(path,), keeps_content=">>" in redirect.operator)


@frozen
class _BuiltinResult:
    """Holds a builtin's act, and the states after it has succeeded and after it has failed."""

    act: Act
    passed: ShellState
    failed: ShellState
    assigned: tuple[str, ...] = ()


def _apply_builtin(
    call: Invocation, state: ShellState, is_untouched: bool
) -> _BuiltinResult | None:
    """Follow a harmless use of a builtin, or return None for any other command.

    `is_untouched` says that nothing before it can have moved a folder.
    """
    words = call.words
    name, texts = words[0].text, [word.text for word in words[1:]]
    act = Act(ActKind.PROVEN, "changes nothing", forms=(words,), spellings=(words,))
    settings = [word for word in call.settings if (name, word.text) != ("read", "IFS=")]
    if settings or not words[0].is_plain:
        return None
    if name == "cd":
        return _cd(evolve(act, note="changes folder"), words[1:], state, is_untouched)
    if not all(word.is_plain for word in words):
        return None
    if name in ("export", "set", "declare", "typeset") and texts in ([], ["-p"]):
        return _BuiltinResult(
            evolve(SHOWS_ENVIRONMENT, forms=(words,), spellings=(words,)), state, state
        )
    if name == "read" and (names := [text for text in texts if text != "-r"]):
        for variable in names:
            state = state.having(variable, None)
        return (
            _BuiltinResult(act, state, state, tuple(names)) if all(map(is_private, names)) else None
        )
    is_harmless = (
        (name == "set" and _SET.fullmatch("".join(f" {text}" for text in texts)))
        or (name == "export" and all(map(is_inert, words[1:])))
        or (name in ("exit", "break", "continue", "wait") and all(map(str.isdigit, texts)))
    )
    return _BuiltinResult(act, state, state) if is_harmless else None


def _cd(act: Act, arguments: Words, state: ShellState, is_untouched: bool) -> _BuiltinResult:
    (folder,) = state.folders
    home = state.values.get("HOME")
    target = arguments[0] if arguments else Word(home or "", is_known=bool(home))
    text = target.text
    is_searched = os.environ.get("CDPATH") and not re.match(r"/|\.\.?(/|$)", text)
    is_lost = len(arguments) > 1 or not target.is_plain or text.startswith("-") or is_searched
    if is_lost or (folder is None and not text.startswith("/")):
        return _BuiltinResult(act, evolve(state, folders=(None,)), state)
    # bash takes `..` off the path as it was typed, and only if that fails follows the links.
    joined = os.path.join(folder or "/", text)
    typed = os.path.normpath(joined)
    if ".." in text.split("/") and os.path.realpath(typed) != (real := os.path.realpath(joined)):
        return _BuiltinResult(act, evolve(state, folders=(typed, real)), state)
    is_sure = is_untouched and os.path.isdir(joined) and os.access(joined, os.X_OK)
    failed = evolve(state, folders=()) if is_sure else state
    return _BuiltinResult(act, evolve(state, folders=(typed,)), failed)
