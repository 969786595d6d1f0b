"""Defines tool calls, their statuses, and their results with the facts that a row shows."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Self

from attrs import field

from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.json_data import Json

TODO_TOOLS = ("todo_write", "TodoWrite", "update_plan", "write_todos")  # ours and other agents'
AGENT_CALL = "agent_call"  # another agent's, of which only a kind and a title are known
# The rows of /merge. No model has these tools.
MERGE_WORKTREE, MERGE_CONFLICTS = "merge_worktree", "merge_conflicts"
TURN_CHANGES = "turn_changes"  # the row for what another agent changed without being held


class Status(StrEnum):
    """Says how far a call has got, or how it ended."""

    PENDING = "pending"
    CONFIRMING = "confirming"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    BLOCKED = "blocked"  # by the policy
    CANCELLED = "cancelled"  # by the user
    INTERRUPTED = "interrupted"  # never got a result

    @property
    def is_open(self) -> bool:
        return self in _OPEN

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES


# A look-up in an enum is slow, for each stored call.
_OPEN = frozenset({Status.PENDING, Status.CONFIRMING, Status.RUNNING})
_FAILURES = frozenset({Status.FAILED, Status.BLOCKED})


@frozen
class Hunk:
    """Holds one part of a unified diff.

    Each line starts with a space, `-` or `+` and lacks its final `\\n` (a `\\r` stays where line
    ends are what changed). A line that starts with a backslash says that the one before it ends the
    file without a newline. The starts count from 1, and are None where they are not known.
    """

    old_start: int | None
    new_start: int | None
    lines: tuple[str, ...]

    @property
    def added(self) -> int:
        return sum(line.startswith("+") for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.startswith("-") for line in self.lines)

    def side(self, sign: str) -> list[str]:
        """Return the lines before (`-`) or after (`+`) the change, with their ends."""
        marks = [line[:1] for line in self.lines[1:]]
        return [
            line[1:] + "\n" * (following != "\\")
            for line, following in zip(self.lines, [*marks, ""], strict=False)
            if line[:1] in ("", " ", sign)
        ]


@frozen
class CallHunks:
    """Names some of the hunks that a call made in one file."""

    call_id: str
    path: str
    indexes: tuple[int, ...]


class ChangeKind(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"


@frozen
class FileState:
    """Identifies a file or a link at one moment.

    `blob` names its bytes, or its target, in the snapshots.
    """

    blob: str
    mode: int  # as `stat` gives it, with the file's type


@frozen
class FileChange:
    """Describes what happened to one file.

    `before` or `after` is None where there is no such file, and both are where none was kept.
    """

    path: str
    hunks: tuple[Hunk, ...] = ()
    kind: ChangeKind = ChangeKind.MODIFIED
    is_binary: bool = False
    before: FileState | None = field(default=None, kw_only=True)
    after: FileState | None = field(default=None, kw_only=True)
    # It happened while a command ran, and may be the work of the user's editor or another program.
    is_uncertain: bool = field(default=False, kw_only=True)
    # The file is ignored, secret or outside the workspace, so its text is in no log or patch.
    is_private: bool = field(default=False, kw_only=True)

    @property
    def is_kept(self) -> bool:
        """Tell whether there is a snapshot to undo it from."""
        return self.before is not None or self.after is not None

    @property
    def added(self) -> int:
        return sum(hunk.added for hunk in self.hunks)

    @property
    def removed(self) -> int:
        return sum(hunk.removed for hunk in self.hunks)


@frozen
class Hit:
    """Holds a line that a search found. Spans index `text`; a line of context has none."""

    path: str
    line: int
    text: str
    spans: tuple[tuple[int, int], ...] = ()


@frozen
class Source:
    """Names a page that a web search found."""

    url: str
    title: str = ""
    is_cited: bool = False


@frozen
class HookRun:
    """Records what one of the user's hooks did.

    `outcome` is worded to follow the hook's name: "ran", "failed (exit 1)".
    """

    name: str
    when: str  # "before", "after" or "end"
    outcome: str
    output: str = ""
    is_failure: bool = False  # of the hook itself, which an objection is not


class ExitAnswer(StrEnum):
    """Says what a program meant by an exit code that is an answer, and no failure."""

    NO_MATCHES = "no_matches"
    DIFFERENT = "different"
    FALSE = "false"


@frozen
class CheckFailure:
    """Holds a test that failed, or an error that a type checker, linter or compiler found."""

    path: str = ""
    line: int | None = None
    name: str = ""  # of the test, or of the rule
    message: str = ""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@frozen
class Check:
    """Holds what a test runner, type checker, linter or compiler reported.

    There may be fewer `failures` than `failed`, as when the output was cut.
    """

    tool: str
    passed: int | None = field(default=None, kw_only=True)  # None where the tool does not say
    failed: int = field(default=0, kw_only=True)
    skipped: int = field(default=0, kw_only=True)
    failures: tuple[CheckFailure, ...] = field(default=(), kw_only=True)
    is_static: bool = field(default=False, kw_only=True)  # it counts errors, and runs no tests
    is_partial: bool = field(default=False, kw_only=True)  # it was counted from output that is cut

    @property
    def tally(self) -> list[str]:
        """Return the counts in words, the worst first: `2 failed`, `46 passed`."""
        more = "+" * self.is_partial
        if self.is_static and self.failed:
            return [f"{self.failed:,}+ errors" if more else plural(self.failed, "error")]
        if self.is_static:
            return ["no errors"]
        counts = {"failed": self.failed, "passed": self.passed, "skipped": self.skipped}
        words = [f"{count:,}{more} {word}" for word, count in counts.items() if count]
        return words or ["passed" if self.passed is None or more else "no tests"]


@frozen(kw_only=True)
class Facts:
    """Holds what the user is told about a result. None means unknown, or not applicable."""

    changes: tuple[FileChange, ...] = ()
    uncovered: str = ""  # what the call may have changed that undo cannot restore
    unlike_preview: str = ""  # the files that a command changed otherwise than its preview did
    stopped_write: str = ""  # what the sandbox seems to have kept from a command that succeeded
    refused_hosts: tuple[str, ...] = ()  # that a sandboxed command wanted, each with its port
    awaits_snapshot: bool = False  # so its changes come later, in a `CallAmended`
    hooks: tuple[HookRun, ...] = ()
    checks: tuple[Check, ...] = ()
    needs_approval: bool = False  # it was blocked because there was nobody to ask
    wanted_rules: tuple[str, ...] = ()  # allow rules that together would then have let it run
    exit_code: int | None = None  # the shell's own, which may be 0 though a stage failed
    failed_stage: str = ""  # the program that failed in a pipeline of several
    failed_stage_code: int | None = None
    exit_answer: ExitAnswer | None = None
    timed_out: bool = False
    job_id: str | None = None
    job_running: bool = False  # when this result was made
    awaits_job: bool = False  # the call started the job, whose end comes in a `CallAmended`
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    first_line: int | None = None
    last_line: int | None = None
    total_lines: int | None = None  # of the file that was read, or of a command's output
    count: int | None = None  # matches, files, entries or search results
    file_count: int | None = None
    is_partial: bool = False  # the count or the output stopped at a limit
    hits: tuple[Hit, ...] = ()
    sources: tuple[Source, ...] = ()
    media_type: str | None = None
    size_bytes: int | None = None
    pixels: tuple[int, int] | None = None
    page_count: int | None = None
    http_status: int | None = None
    syntax_error_at: str = ""  # where an edit left a new one: "line 3"
    unreported: str = ""  # what another agent did not pass on: "exit code" or "text"


NO_FACTS = Facts()


@frozen
class Media:
    """Holds an image or a PDF for the model, already within the API's limits."""

    media_type: str
    data: str = field(repr=False)  # base64
    pages: int = field(default=1, kw_only=True)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


@frozen
class Result:
    """Records how a call ended.

    `text` is for the model, and is bounded. `output` is for the user where that differs (a file
    without line numbers, a command's output with its colours), and is bounded too; when that cut
    it, `output_file` holds the whole in UTF-8. `error` is the cause in one line, for the row.
    """

    status: Status
    text: str
    facts: Facts = NO_FACTS
    output: str | None = field(default=None, kw_only=True)
    output_file: str | None = field(default=None, kw_only=True)
    error: str = field(default="", kw_only=True)
    media: tuple[Media, ...] = field(default=(), kw_only=True)  # sent only if it succeeded
    # The earlier call whose result `text` points to in place of repeating it. Once that result
    # is no longer sent, the model is told so here.
    refers_to: str = field(default="", kw_only=True)

    @classmethod
    def succeeded(cls, text: str, facts: Facts = NO_FACTS, *, output: str | None = None) -> Self:
        return cls(Status.SUCCEEDED, text, facts, output=output)

    @classmethod
    def failed(cls, text: str, error: str = "") -> Self:
        return cls(Status.FAILED, text, error=error)

    @property
    def shown(self) -> str:
        """Return the text that the user sees."""
        return self.text if self.output is None else self.output


@frozen
class Progress:
    done: float
    total: float | None = None
    unit: str = ""


@frozen
class LiveOutput:
    """Holds the end of what a running call has printed, and its number of lines in all."""

    tail: str
    total_lines: int


@frozen
class JobActivity:
    """Describes a job that is still running."""

    live: LiveOutput
    seconds: float
    port: int | None = None  # that it listens on


@frozen
class Permit:
    """Records why a call was allowed to run."""

    why: str  # "reads only", "rule bash(pytest *)", "you allowed it"
    is_marked: bool = False  # it ran unasked, and the user should notice
    is_sandboxed: bool = False
    is_revised: bool = False  # the user edited it, or chose among its hunks
    is_unheld: bool = False  # another agent ran it, and our policy had no say


@frozen
class Call:
    """Holds a tool call as it stands now.

    While `is_streaming`, any argument may be missing or cut short. An orphan, which is a result
    whose call was never seen, has an empty name.
    """

    id: str
    name: str
    arguments: Json = field(factory=dict)
    status: Status = Status.PENDING
    result: Result | None = None
    is_streaming: bool = field(default=False, kw_only=True)
    live: LiveOutput | None = field(default=None, kw_only=True)
    progress: Progress | None = field(default=None, kw_only=True)
    job: JobActivity | None = field(default=None, kw_only=True)  # while `facts.awaits_job`
    started_at: float | None = field(default=None, kw_only=True)
    finished_at: float | None = field(default=None, kw_only=True)
    permit: Permit | None = field(default=None, kw_only=True)
    is_rerun_outside: bool = field(default=False, kw_only=True)  # once the sandbox had stopped it
    waits_for: str = field(default="", kw_only=True)  # another call, which holds the files
    running_hook: str = field(default="", kw_only=True)
    is_undone: bool = field(default=False, kw_only=True)
    left_paths: tuple[str, ...] = field(default=(), kw_only=True)  # whose changes its undo left
    # By path and index, the hunks that the user has reverted in the review, each with when.
    reverted: Mapping[str, Mapping[int, float]] = field(factory=dict, kw_only=True)
    is_left_out: bool = field(default=False, kw_only=True)  # the model is not sent its result
    is_users_own: bool = field(default=False, kw_only=True)  # a `!command`, and not the model's
    # Those of its checks' failures that an earlier run had too.
    repeated_failures: frozenset[CheckFailure] = field(default=frozenset(), kw_only=True)
    # Of a todo list: the arguments of the one before it, and whether a later one has replaced it.
    earlier_arguments: Json = field(factory=dict, kw_only=True)
    is_superseded: bool = field(default=False, kw_only=True)
    nested_calls: int = field(default=0, kw_only=True)
    nested_changes: tuple[FileChange, ...] = field(default=(), kw_only=True)  # one for each file

    @property
    def is_outcome_unknown(self) -> bool:
        """Tell whether another agent reported a command as done, and not whether it failed."""
        return self.status is Status.SUCCEEDED and self.facts.unreported == "exit code"

    @property
    def outcome(self) -> str:
        """Return the status as a word for the user, which claims no more than is known."""
        return "ended" if self.is_outcome_unknown else self.status.value

    @property
    def facts(self) -> Facts:
        return self.result.facts if self.result else NO_FACTS

    @property
    def shows_failure(self) -> bool:
        """Tell whether it failed, or ran a check that did, as `pytest; echo done` may."""
        if self.status in _FAILURES:
            return True
        checks = self.result.facts.checks if self.result else ()
        # A call without a command has only polled a job.
        return bool(checks and command_of(self.arguments) and any(c.failed for c in checks))

    @property
    def duration_seconds(self) -> float | None:
        if self.started_at is None or self.finished_at is None:
            return None
        return max(0.0, self.finished_at - self.started_at)


def command_of(arguments: Json) -> str:
    """Return the command in a call's arguments, as any agent gives it, or else nothing."""
    match arguments.get("command") or arguments.get("cmd") or "":
        case [str(shell), "-c" | "-lc", str(script)] if shell.endswith("sh"):
            return script
        case list(words):
            return " ".join(map(str, words))
        case command:
            return str(command)


class ToolError(Exception):
    """Ends a call as failed. The message tells the model what to do; `brief` is for the row."""

    def __init__(self, message: str, brief: str = "") -> None:
        super().__init__(message)
        self.result = Result.failed(message, brief)
