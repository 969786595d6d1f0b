"""Before a request, tells the model the instructions that its history lacks."""

from agentrepl.agent.conversation import Conversation


async def tell_instructions(conversation: Conversation) -> None:
    history, library = conversation.history, conversation.setup.library
    request = history.request()
    if history.awaits_server_result or request.messages[-1].role != "user":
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
