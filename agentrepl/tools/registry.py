"""The built-in tools, in the order that the model is offered them."""

from attrs import evolve

from agentrepl.tools.delegating import AskUser, Task
from agentrepl.tools.editing import Edit, MultiEdit, Write
from agentrepl.tools.fetching import WebFetch
from agentrepl.tools.listing import Glob, ListDir
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.reading import Read
from agentrepl.tools.schema import spec_for
from agentrepl.tools.search import Grep
from agentrepl.tools.shell import Bash, BashKill, BashOutput
from agentrepl.tools.todos import TodoWrite

BUILT_IN: tuple[ToolSpec, ...] = (
    spec_for(Read),
    spec_for(Write),
    spec_for(Edit),
    spec_for(MultiEdit),
    spec_for(Bash),
    spec_for(BashOutput),
    spec_for(BashKill),
    spec_for(Grep),
    spec_for(Glob),
    spec_for(ListDir),
    spec_for(TodoWrite),
    spec_for(WebFetch),
    evolve(spec_for(Task), is_for_subagents=False),
    evolve(spec_for(AskUser), is_for_subagents=False),
)
