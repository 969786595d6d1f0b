"""What `/init` asks of the model."""

from agentrepl.instructions.recipes import Recipe

INIT = Recipe(
    "init",
    "have the model write or improve AGENTS.md",
    """\
Write AGENTS.md at the root of this project, for a coding agent that has never seen it. If there \
is one, improve it, and keep what is still true. AGENTS.md is read in place of a CLAUDE.md beside \
it, so if that one says anything of its own, import it with a line `@CLAUDE.md`.

Look first: the README, the build and CI files, rules written for other agents, and enough code \
to see how it fits together. Then put down:
- the exact commands to build, lint and test, and to run a single test
- the design, where it takes several files to see it
- conventions and traps that a newcomer would get wrong

Keep it under about 60 lines. Leave out general advice, lists of files, and whatever you did not \
find in the project.""",
)
