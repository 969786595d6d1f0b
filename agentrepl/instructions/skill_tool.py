"""The tool by which the model loads a skill. It is offered where there are skills."""

from collections.abc import Callable, Mapping

from agentrepl.calls import Json, Result
from agentrepl.instructions.recipes import Recipe
from agentrepl.instructions.sources import real
from agentrepl.records import frozen
from agentrepl.tools.protocol import Context, Effects, ToolError, ToolSpec
from agentrepl.tools.workspace import Workspace

NAME = "skill"
_DESCRIPTION = "Load the instructions of one of the listed skills, before a task that it fits."
_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "description": "The skill's name."}},
    "required": ["name"],
}


@frozen
class _Load:
    skill: Recipe

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(reads=(real(self.skill.path),) if self.skill.path else ())

    async def run(self, context: Context) -> Result:
        return Result.succeeded(self.skill.text())


def skill_tool(skills: Callable[[], Mapping[str, Recipe]]) -> ToolSpec:
    def parse(arguments: Json) -> _Load:
        name, known = str(arguments.get("name", "")), skills()
        if name not in known:
            names = ", ".join(known) or "none"
            raise ToolError(f"No skill is named {name[:80]}. There are: {names}.", "no such skill")
        return _Load(known[name])

    return ToolSpec(NAME, _DESCRIPTION, _SCHEMA, parse)
