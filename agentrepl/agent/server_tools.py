"""Going on when the server refuses a tool of its own, or has lost the container of one."""

from attrs import evolve

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.requests import send
from agentrepl.events import ConversationStarted, Level, Noticed, ResponseFinished, ThinkingDropped
from agentrepl.model.protocol import ContainerGone, ToolRefused
from agentrepl.tools.server import CODE_EXECUTION

_CONTAINER_GONE = "The files from earlier code execution have expired. It starts afresh."


async def send_history(conversation: Conversation) -> ResponseFinished:
    while True:
        request = conversation.history.request()
        names = [tool.get("name") for tool in request.tools]
        if CODE_EXECUTION.name in names:
            request = evolve(request, container=conversation.container)
        try:
            return await send(conversation.setup, request, conversation.emit)
        except ContainerGone:
            if not request.container:
                raise
            conversation.container = ""
            conversation.emit(Noticed(_CONTAINER_GONE, Level.WARNING))
        except ToolRefused as error:
            if error.tool not in names:
                raise
            conversation.setup.refused_tools.add(error.tool)
            kept = tuple(tool for tool in request.tools if tool.get("name") != error.tool)
            root = str(conversation.setup.workspace.root)
            conversation.emit(ThinkingDropped())  # its signatures cover the tools
            conversation.emit(ConversationStarted(root, request.system, kept))
            notice = (
                f"Going on without {error.tool}. {error.cause}. "
                f"To leave it out from the start, set {error.tool} = false under [api]."
            )
            conversation.emit(Noticed(notice, Level.WARNING))
