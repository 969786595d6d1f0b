"""The tools that run at the API. They are declared here, and never pass the policy."""

from typing import NoReturn

from agentrepl.calls import Json
from agentrepl.tools.protocol import ToolError, ToolSpec


def _not_here(arguments: Json) -> NoReturn:
    raise ToolError("This tool runs at the API, and this server did not run it.", "not run")


def _declared(name: str, version: str, **options: object) -> ToolSpec:
    declaration = {"type": f"{name}_{version}", "name": name, **options}
    return ToolSpec(name, "", {}, _not_here, server_declaration=declaration)


# Without "direct" it would search from inside code execution, which is the user's to turn on.
WEB_SEARCH = _declared("web_search", "20260318", max_uses=10, allowed_callers=["direct"])
CODE_EXECUTION = _declared("code_execution", "20260521")
SERVER_TOOLS = (WEB_SEARCH, CODE_EXECUTION)
