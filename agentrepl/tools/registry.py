"""The built-in tools, in the order that the model is offered them."""

from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.schema import spec_for
from agentrepl.tools.shell import Bash, BashKill, BashOutput
from agentrepl.tools.todos import TodoWrite

BUILT_IN: tuple[ToolSpec, ...] = tuple(
    spec_for(tool) for tool in (Bash, BashOutput, BashKill, TodoWrite)
)
