"""Chooses what a compaction keeps word for word, as too important to leave to a summary."""

from agentrepl.agent.context.system_prompt import PLAN_BEGINS, was_told_to_plan
from agentrepl.agent.instructions.library import SKILL_TOOL
from agentrepl.core.blocks import (
    MediaBlock,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    is_thinking,
)
from agentrepl.core.calls import TODO_TOOLS
from agentrepl.core.events import Compacted, NoteKind
from agentrepl.core.text import clip
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.history import History, without_thinking
from agentrepl.model.request import Message, size_of

_MOST_RECENT_TOKENS = 20_000
_MOST_GUIDE_TOKENS = 25_000
_GUIDES = "## Commands and skills used so far, word for word\nFollow each while its task lasts."


def kept_responses(history: History, window_tokens: int, *, clips_batch: bool) -> int:
    """Return how many of the last responses stay after the summary, with all that followed them.

    They take at most a tenth of the window and a quarter of the history. If the caller
    `clips_batch`, results that the model has yet to act on stay whatever their size.
    """
    if history.awaits_server_result:
        return 0
    messages = list(history.answered().messages)
    most = min(window_tokens // 10, _MOST_RECENT_TOKENS) * BYTES_PER_TOKEN
    share = min(most, size_of(messages) // 4)
    is_batch_kept = clips_batch and messages[-1].role == "user"
    kept = size = 0
    for message in reversed(messages[:-1] if is_batch_kept else messages):
        size += size_of(without_thinking([message]))
        if size > (most if is_batch_kept and not kept else share) or not _stands_alone(message):
            break
        kept += message.role == "assistant"
    return kept


def _stands_alone(message: Message) -> bool:
    """Say whether a message is valid without those before it, as a server's result may not be."""
    return all(
        not block.may_cite
        if isinstance(block, TextBlock)
        else isinstance(block, ToolUseBlock | ToolResultBlock | MediaBlock) or is_thinking(block)
        for block in message.blocks
    )


def verbatim_sections(history: History, window_tokens: int, kept: int) -> list[str]:
    """Return the sections that follow the model's summary, given that `kept` responses stay."""
    twentieth = window_tokens // 20 * BYTES_PER_TOKEN
    sections = []
    if prompts := history.prompts_in_hand:
        text = clip("\n\n".join(prompts), twentieth)
        sections.append(f"## The request in hand, word for word\n{text}")
    most = min(2 * twentieth, _MOST_GUIDE_TOKENS * BYTES_PER_TOKEN)
    if guides := _guides(history, kept, most):
        sections.append("\n\n".join([_GUIDES, *guides]))
    if plan := _edited_plan(history):
        sections.append(f"## The user's plan, unless it is done\n{clip(plan, 2 * twentieth)}")
    if todos := _todos(history):
        sections.append(f"## The todo list\n{clip(todos, twentieth)}")
    if was_told_to_plan(history.notes):
        sections.append(f"## Still in force\n{PLAN_BEGINS}")
    return sections


def _guides(history: History, kept: int, room: int) -> list[str]:
    """Return the last command's text and each skill's, within `room` characters."""
    guides = []
    if command := history.last_command:
        guides.append(f"### /{command.command}\n{clip(command.text, room)}")
        room -= len(command.text)
    ledger, after = history.ledger, history.after(Compacted("", kept_responses=kept))
    newest = {str(call.arguments.get("name")): call.id for call in ledger.succeeded(SKILL_TOOL)}
    for name, call_id in reversed(newest.items()):
        if call_id in ledger.left_out or after.is_sent(call_id):
            continue
        if len(text := ledger.results[call_id].text) <= room:
            room -= len(text)
        else:
            text = "There is no room for it here. Load it again if you need it."
        guides.append(f"### The skill {name}\n{text}")
    return guides


def _edited_plan(history: History) -> str:
    """Return the plan that the user last edited, unless they have begun to plan anew since."""
    kinds = NoteKind.PLAN_EDITED, NoteKind.PLAN_MODE_ON
    last = next((note for note in reversed(history.notes) if note.kind in kinds), None)
    return last.text if last and last.kind == NoteKind.PLAN_EDITED else ""


def _todos(history: History) -> str:
    latest = history.ledger.succeeded(*TODO_TOOLS)[-1:]
    lists = (call.arguments.get("todos") for call in latest)  # another agent's may be anything
    todos = [todo for each in lists if isinstance(each, list) for todo in each]
    return "\n".join(
        f"- [{todo.get('status')}] {todo.get('content')}"
        for todo in todos
        if isinstance(todo, dict)
    )
