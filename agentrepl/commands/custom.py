"""`/init`, custom commands and skills, which join the table once they have been read."""

from collections.abc import Callable

from agentrepl.commands.table import Command, Commands
from agentrepl.instructions.library import Library, shadowing
from agentrepl.instructions.recipes import Recipe
from agentrepl.render.clean import clean

_SHOWN_CHARACTERS = 160


def offer_recipes(library: Library, commands: Commands, submit: Callable[[str], None]) -> None:
    """The prompt stays `/name arguments`; the agent attaches what that stands for."""
    offered: list[Command] = []

    def command(recipe: Recipe) -> Command:
        does = " ".join(clean(f"{recipe.hint} {recipe.description}").split())
        return Command(
            recipe.name,
            does if len(does) <= _SHOWN_CHARACTERS else f"{does[:_SHOWN_CHARACTERS]}...",
            lambda arguments: submit(f"/{recipe.name} {arguments}".rstrip()),
        )

    def refresh() -> None:
        built_in = [each for each in commands.table if each not in offered]
        taken = {each.name for each in built_in}
        offered.clear()
        for recipe in library.recipes.values():
            if recipe.is_for_user and recipe.name in taken:
                library.warn(shadowing(recipe))
            elif recipe.is_for_user:
                offered.append(command(recipe))
        commands.table[:] = [*built_in, *offered]

    library.on_load = refresh
    refresh()
