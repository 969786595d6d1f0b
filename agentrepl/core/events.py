"""Defines the events, of which the model's history, the transcript and the saved log are made.

Durable events alone rebuild both the history and the screen. Transient ones are shown and never
stored.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import ClassVar

from attrs import field

from agentrepl.core.blocks import ContentBlock, StopReason, TextBlock, ToolUseBlock
from agentrepl.core.calls import (
    Call,
    CallHunks,
    FileChange,
    JobActivity,
    LiveOutput,
    Media,
    Permit,
    Progress,
    Result,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json


@frozen
class _Durable:
    """Gives every event its place in the stream.

    `seq`, `time` (Unix seconds) and `parent_id` are stamped by whoever emits the event.
    """

    is_durable: ClassVar[bool] = True
    seq: int = field(default=0, kw_only=True)
    time: float = field(default=0.0, kw_only=True)
    parent_id: str | None = field(default=None, kw_only=True)  # the call that runs this subagent


@frozen
class _Transient(_Durable):
    is_durable: ClassVar[bool] = False


@frozen
class ConversationStarted(_Durable):
    """Fixes the prefix of every request. Thinking signatures cover it, so it never changes."""

    workspace: str
    system: str
    tools: tuple[Json, ...]
    # The version of each source of standing instructions that `system` holds.
    instructions: Mapping[str, str] = field(factory=dict, kw_only=True)


@frozen
class Attachment:
    """Holds what goes to the model beside a prompt's words, under its `label`."""

    label: str
    text: str = ""
    media: tuple[Media, ...] = ()
    command: str = field(default="", kw_only=True)  # the command or skill whose text this is


@frozen
class PromptSent(_Durable):
    """The user's words enter the history. The first one after a turn's end starts a turn."""

    text: str
    attachments: tuple[Attachment, ...] = ()


@frozen
class UserRan(_Durable):
    """The user's own shell command gets a row. To the model it is no call."""

    call_id: str
    command: str
    line_of: str = field(default="", kw_only=True)  # the custom command that has it, if one does
    # With one of /merge's in place of "bash", `command` is the worktree's branch.
    tool: str = field(default="bash", kw_only=True)
    folder: str = field(default="", kw_only=True)  # the top of the checkout that /merge writes to


@frozen
class PromptWithdrawn(_Durable):
    """A prompt that was never answered leaves the history."""

    prompt_seq: int


class NoteKind(StrEnum):
    """Names the notes to the model that a later step must recognise."""

    PLAN_MODE_ON = "plan_mode_on"
    PLAN_MODE_OFF = "plan_mode_off"
    PLAN_EDITED = "plan_edited"  # it holds the user's version of the plan
    FILES_RESTORED = "files_restored"  # it reports every undo and redo since the last such note
    CHANGES_FORGOTTEN = "changes_forgotten"  # a rewind kept changes whose calls it dropped
    RESUMED = "resumed"
    SANDBOX = "sandbox"  # what it allows, or that commands no longer run in it
    INSTRUCTIONS = "instructions"
    MCP_SERVERS = "mcp_servers"  # their instructions, and the tools that are loaded on demand


@frozen
class ModelTold(_Durable):
    """The model is given a note that the user did not type, and is not shown.

    Code goes by `kind` and the fields after it, so `text` can be reworded freely.
    """

    text: str
    kind: str = ""  # a `NoteKind`, one that a later version added, or none
    date: str = field(default="", kw_only=True)  # as YYYY-MM-DD, if the note tells it
    instructions: Mapping[str, str] = field(factory=dict, kw_only=True)  # versions, by source
    call_id: str = field(default="", kw_only=True)  # the user's own command, if it reports one


@frozen
class ThinkingDropped(_Durable):
    """No thinking block from before this event is sent again."""


@frozen
class MediaDropped(_Durable):
    """Images and PDFs leave the history, by their order in it. A note with `why` stands in."""

    positions: tuple[int, ...]
    why: str


@frozen
class ResultsLeftOut(_Durable):
    """One line stands in for each of these results, from the next `ContextEdited` on."""

    call_ids: tuple[str, ...]
    is_automatic: bool = False  # they were cleared for their age and size, and not by the user


@frozen
class ResultsPutBack(_Durable):
    """These results are sent again, from the next `ContextEdited` on."""

    call_ids: tuple[str, ...]


@frozen
class ContextEdited(_Durable):
    """What was left out or put back takes effect, all at once, and never while a request runs."""


@frozen
class ContextResized(_Transient):
    """Estimates the next request, now that the user has left results out or put them back."""

    tokens: int


@frozen
class ResultsClipped(_Durable):
    """The results that no response has followed lose their middle beyond `most_characters`."""

    most_characters: int


@frozen
class QueueChanged(_Transient):
    """Lists the prompts that wait for the next step of the turn."""

    prompts: tuple[str, ...]


@frozen
class TextDelta(_Transient):
    response_id: str
    index: int  # of the block in the response
    text: str


@frozen
class ThinkingDelta(_Transient):
    response_id: str
    index: int
    text: str


@frozen
class CallDelta(_Transient):
    """Brings more of a call's arguments, as JSON text. The first one of a call may be empty."""

    response_id: str
    index: int
    call_id: str
    name: str
    text: str


@frozen
class ServerBlockArrived(_Transient):
    """A call that runs at the API, or its result, is whole. `ResponseFinished` has it too."""

    response_id: str
    block: ContentBlock


@frozen
class ResponseDiscarded(_Transient):
    """A response was given up, so what was streamed of it does not count."""

    response_id: str


@frozen
class RetryScheduled(_Transient):
    """The request is sent again at `time + delay_seconds`."""

    reason: str
    attempt: int  # the one that comes next, from 2
    max_attempts: int
    delay_seconds: float


@frozen
class Usage:
    """Counts what one request used. A token of the prompt is in just one of the counts."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_5m_tokens: int = 0
    cache_write_1h_tokens: int = 0
    web_searches: int = 0

    @property
    def prompt_tokens(self) -> int:
        written = self.cache_write_5m_tokens + self.cache_write_1h_tokens
        return self.input_tokens + self.cache_read_tokens + written


@frozen
class ResponseFinished(_Durable):
    """Records a whole response, with its blocks in the order of the deltas' `index`.

    With the stop reason `INTERRUPTED` the blocks are as far as they got: all are shown, and the
    history keeps the text alone. A call whose arguments were not valid JSON has `{}` in its
    block, and what was really sent in `broken_arguments` under its id.
    """

    response_id: str
    blocks: tuple[ContentBlock, ...]
    stop_reason: str = StopReason.END_TURN  # or one that only the server knows
    model: str = ""
    usage: Usage = Usage()
    cost_usd: float | None = None  # None for a model whose prices are unknown
    context_window: int | None = None
    broken_arguments: Mapping[str, str] = field(factory=dict)
    container: str = ""  # where the API ran code, and keeps its files
    # What only the model that answered is sent again, such as its encrypted reasoning.
    provider_state: Json = field(factory=dict, repr=False)
    is_adopted: bool = field(default=False, kw_only=True)  # another agent made and paid the request

    @property
    def calls(self) -> tuple[Call, ...]:
        """Return the calls that are ours to answer."""
        return tuple(block.call for block in self.blocks if type(block) is ToolUseBlock)

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if type(block) is TextBlock)


@frozen
class CallConfirming(_Transient):
    """The call waits for the user's answer."""

    call_id: str


@frozen
class CallWaiting(_Transient):
    """The call waits for another that holds the files, or with no `obstacle` it no longer does."""

    call_id: str
    obstacle: str


@frozen
class CallRevised(_Durable):
    """The user edited a call's arguments. The row shows these; the history keeps the model's."""

    call_id: str
    arguments: Json


@frozen
class CallStarted(_Durable):
    """A call begins to run.

    The event comes again after a question in mid-call; a later permit replaces an earlier one.
    """

    call_id: str
    permit: Permit | None = None


@frozen
class SnapshotSaved(_Durable):
    """The files before a command are stored, so that it can be undone even after a crash."""

    call_id: str
    folder: str  # the workspace
    listing: str  # a blob in the snapshots
    # The paths that the command is known to change.
    writes: tuple[str, ...] = ()
    deletes: tuple[str, ...] = ()


@frozen
class ModeChanged(_Durable):
    """The user chose another mode."""

    mode: str


@frozen
class ModelChanged(_Durable):
    """The user chose a model. Its limits are kept, as the catalogue may not know them."""

    model: str
    context_window: int | None
    max_tokens: int
    adaptive_thinking: bool
    efforts: tuple[str, ...]


@frozen
class EffortChanged(_Durable):
    effort: str | None  # None leaves it to the model


@frozen
class CallPrinted(_Transient):
    call_id: str
    live: LiveOutput


@frozen
class CallProgressed(_Transient):
    call_id: str
    progress: Progress | None  # None once there is no more to show


@frozen
class JobProgressed(_Transient):
    """Brings news of the job that a finished call left running."""

    call_id: str
    activity: JobActivity


@frozen
class ModelWoken(_Transient):
    """A turn starts with no prompt, because a job has ended. `TurnEnded` follows as usual."""


@frozen
class HookRunning(_Transient):
    """The call waits for the hook of this name, or with none it no longer does."""

    call_id: str
    name: str


@frozen
class CallFinished(_Durable):
    call_id: str
    result: Result


@frozen
class CallAmended(_Durable):
    """A later result replaces the one that the user sees. The history keeps the first."""

    call_id: str
    result: Result


@frozen
class FilesRestored(_Durable):
    """The user took changes back, or put them back again. `changes` is what that did on disk."""

    # "undo" or "redo" of these calls. With no calls: "revert" of a hunk or a file, "rewind" of
    # calls that this fork no longer has, or "redo" of the last of those two.
    direction: str
    call_ids: tuple[str, ...]
    changes: tuple[FileChange, ...]
    folder: str = ""  # the workspace, from which the paths start
    left: tuple[tuple[str, str], ...] = ()  # the changes that still stand, by call and path
    reverted: tuple[CallHunks, ...] = ()  # the calls' work that a revert took back


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@frozen
class Noticed(_Durable):
    """The user is shown a line that the model does not see."""

    text: str
    level: Level = Level.INFO
    detail: str = field(default="", kw_only=True)  # markdown, shown when the line is opened


@frozen
class CompactionStarted(_Transient):
    """The model is being asked for a summary. Outside a turn, `TurnEnded` follows all the same."""


@frozen
class Compacted(_Durable):
    """From here on the model sees `summary` in place of all before it. The transcript keeps all.

    The last `kept_responses` follow the summary, less their thinking, with all that came after.
    """

    summary: str
    tokens_before: int | None = None
    tokens_after: int | None = None  # an estimate
    usage: Usage = Usage()
    cost_usd: float | None = None
    kept_responses: int = field(default=0, kw_only=True)
    is_adopted: bool = field(default=False, kw_only=True)  # as for a response


@frozen
class AgentAttached(_Durable):
    """Another agent answers from here on, in a session of its own."""

    agent: str
    session_id: str
    conversation_id: str  # a fork has another, and so does not take that session over


@frozen
class UsageReported(_Durable):
    """Another agent says what its turn has used."""

    usage: Usage = Usage()
    cost_usd: float | None = None
    session_cost_usd: float = 0.0  # the agent's running total


@frozen
class Renamed(_Durable):
    title: str


@frozen
class ViewChanged(_Durable):
    """Records every fold that the user has chosen and every pin, by the keys of their entries."""

    folds: Mapping[str, str]
    every_row: str | None = None
    pins: tuple[str, ...] = ()


class Outcome(StrEnum):
    DONE = "done"
    INTERRUPTED = "interrupted"
    REFUSED = "refused"  # the user said no to a call
    FAILED = "failed"


@frozen
class TurnEnded(_Durable):
    """The prompt is the user's again.

    `error` is one line with the cause and the next step. `unsent` holds prompts that were
    withdrawn or still queued, oldest first, so that the interface can hand them back.
    """

    outcome: Outcome
    error: str = ""
    unsent: tuple[str, ...] = ()


@frozen
class UnsentDropped(_Durable):
    """The user has cleared or changed the prompts that were handed back, so they do not return."""


Event = (
    ConversationStarted
    | PromptSent
    | UserRan
    | PromptWithdrawn
    | ModelTold
    | ThinkingDropped
    | MediaDropped
    | ResultsLeftOut
    | ResultsPutBack
    | ContextEdited
    | ContextResized
    | ResultsClipped
    | QueueChanged
    | TextDelta
    | ThinkingDelta
    | CallDelta
    | ServerBlockArrived
    | ResponseDiscarded
    | RetryScheduled
    | ResponseFinished
    | CallConfirming
    | CallWaiting
    | CallRevised
    | CallStarted
    | SnapshotSaved
    | ModeChanged
    | ModelChanged
    | EffortChanged
    | CallPrinted
    | CallProgressed
    | JobProgressed
    | ModelWoken
    | HookRunning
    | CallFinished
    | CallAmended
    | FilesRestored
    | Noticed
    | CompactionStarted
    | Compacted
    | AgentAttached
    | UsageReported
    | Renamed
    | ViewChanged
    | TurnEnded
    | UnsentDropped
)

Emit = Callable[[Event], None]
