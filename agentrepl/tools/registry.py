"""Lists the built-in tools, in the order that the model is offered them."""

from typing import NoReturn

from attrs import evolve

from agentrepl.core.blocks import CODE_EXECUTION_DEFINITION, WEB_SEARCH_DEFINITION
from agentrepl.core.calls import ToolError
from agentrepl.core.json_data import Json
from agentrepl.tools.files.edit import Edit, MultiEdit, Write
from agentrepl.tools.files.read import Read
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.schema import spec_for
from agentrepl.tools.search.glob import Glob, ListDir
from agentrepl.tools.search.grep import Grep
from agentrepl.tools.shell.bash import Bash
from agentrepl.tools.shell.job_tools import BashInput, BashKill, BashOutput
from agentrepl.tools.tasks import AskUser, Task, TodoWrite
from agentrepl.tools.web.fetch import WebFetch

BUILT_IN_TOOLS: tuple[ToolSpec, ...] = (
    spec_for(Read),
    spec_for(Write),
    spec_for(Edit),
    spec_for(MultiEdit),
    spec_for(Bash),
    spec_for(BashOutput),
    spec_for(BashInput),
    spec_for(BashKill),
    spec_for(Grep),
    spec_for(Glob),
    spec_for(ListDir),
    spec_for(TodoWrite),
    spec_for(WebFetch),
    evolve(spec_for(Task), is_for_subagents=False),
    evolve(spec_for(AskUser), is_for_subagents=False),
)
# For a run in which nobody could answer a question.
UNATTENDED_TOOLS = tuple(spec for spec in BUILT_IN_TOOLS if spec.name != AskUser.name)


def _not_here(arguments: Json) -> NoReturn:
    raise ToolError("This tool runs at the API, and this server did not run it.", "not run")


def _server_tool(definition: Json) -> ToolSpec:
    return ToolSpec(definition["name"], "", {}, _not_here, server_declaration=definition)


WEB_SEARCH = _server_tool(WEB_SEARCH_DEFINITION)
CODE_EXECUTION = _server_tool(CODE_EXECUTION_DEFINITION)
SERVER_TOOLS = (WEB_SEARCH, CODE_EXECUTION)
