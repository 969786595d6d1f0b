"""Gives a conversation its instructions: at its start, and before any request that lacks some."""

from collections.abc import Sequence

from agentrepl.agent.conversation import Conversation
from agentrepl.events import ConversationStarted, Event
from agentrepl.instructions import skill_tool


def may_offer_skills(past: Sequence[Event]) -> bool:
    """A conversation that has started keeps the tools that it had."""
    for event in reversed(past):
        if type(event) is ConversationStarted and event.parent_id is None:
            return any(tool.get("name") == skill_tool.NAME for tool in event.tools)
    return True


async def brief(conversation: Conversation) -> None:
    history, library = conversation.history, conversation.setup.library
    request = history.request()
    if not library or history.awaits_server_result or request.messages[-1].role != "user":
        return
    visited, searched = conversation.visited, conversation.searched
    visited.add(conversation.state.cwd)
    files = visited & conversation.state.seen.keys()
    folders = (visited - files) | {file.parent for file in files}
    if is_new_task := bool(history.unanswered) or not history.can_compact:
        searched.clear()
    elif folders <= searched:
        visited -= files
        return
    news = await library.news(
        request, visited, is_main=conversation.parent_id is None, is_new_task=is_new_task
    )
    searched |= folders
    for event in news:
        conversation.emit(event)
