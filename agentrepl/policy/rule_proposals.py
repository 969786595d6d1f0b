"""The rule to offer for "always": as wide as is useful and safe."""

import os
import re
import shlex
from pathlib import Path

from agentrepl.core.decision import Risk
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import MAX_CHARACTERS
from agentrepl.policy.matching import escape
from agentrepl.policy.shell.acts import Act
from agentrepl.policy.shell.programs import INTERPRETER, TAKE_CODE
from agentrepl.policy.shell.words import Word

_NAME = r"[a-zA-Z][\w:.-]*"
_TOOLS = (
    "pytest|ruff|mypy|pyright|black|isort|flake8|pylint|tsc|tsgo|eslint|prettier|biome|jest|vitest"
    "|mocha|rspec|rubocop|phpunit|ctest|shellcheck|gofmt|golangci-lint|rustfmt|mkdir|touch|ty"
)
_PYTHON = r"(\S*/)?python[\d.]*"
# The start of a command that may be followed by anything. What is not here is proposed exactly.
_WIDE = re.compile(
    rf"""(
      (?:(?:uv|poetry|pdm|pipenv)\ run\ |(?:bundle|pnpm)\ exec\ |npx\ |bunx\ )?
      (?: (?:\S*/)?(?:{_TOOLS})
        | {_PYTHON}\ -m\ (?:{_TOOLS}|unittest|py_compile|compileall|doctest|json\.tool)
        | (?:{_PYTHON}|node|tsx|ruby|bash|sh)\ [\w./][\w./-]*\.(?:py|[cm]?js|ts|rb|sh) )
    | git\ (?:add|commit|merge|cherry-pick|revert|mv|switch|checkout\ -b|restore\ --staged
        |stash\ (?:push|pop|apply)|fetch\ origin)
    | (?:npm|pnpm|yarn|bun)\ (?:run\ {_NAME}|test|build|lint|ls|list|outdated|view)
    | cargo\ (?:build|check|test|clippy|fmt|doc|bench|tree) | go\ (?:build|test|vet|fmt|list)
    | (?:make|just|mvn|gradle|\./gradlew|\./mvnw)\ (?:test|check|build|lint|compile)
    | (?:dotnet|swift|mix|deno)\ (?:build|test) | (?:uv\ )?pip3?\ (?:list|show|freeze)
    | gh\ (?:pr|issue|run|repo|release)\ (?:view|list|diff|checks|status)
    | docker\ (?:compose\ )?(?:ps|logs|images) | \./[\w./-]+
    )(?=\ |$)""",
    re.VERBOSE,
)


def propose_command(act: Act) -> str:
    """Empty where no rule would say what it allows."""
    if not act.forms:
        return ""
    words = act.forms[0]
    count = next((at for at, w in enumerate(words) if not re.match(r"\w+=", w.text)), len(words))
    plain = [w.text if w.is_plain and not re.search(r"\s", w.text) else "\n" for w in words[count:]]
    wide = _WIDE.match(" ".join(plain)) if act.risk < Risk.HIGH else None
    kept = words[: count + wide[1].count(" ") + 1] if wide else words
    written = [_written(word) for word in kept]
    if not all(written) or (not wide and (written[-1] == "*" or _takes_code_from_input(plain))):
        return ""
    rule = f"bash({' '.join(written)}{' *' if wide else ''})"
    return rule if len(rule) <= MAX_CHARACTERS else ""


def _takes_code_from_input(texts: list[str]) -> bool:
    name = os.path.basename(texts[0]) if texts else ""
    runners = [at for at, t in enumerate(texts) if INTERPRETER.fullmatch(os.path.basename(t))]
    if name in TAKE_CODE:
        runners = [0]
    rest = texts[runners[0] + 1 :] if runners else ["script"]
    is_piped = "-" in rest or "/dev/stdin" in rest or "-s" in rest
    return is_piped or all(text.startswith("-") and text != "--version" for text in rest)


def _written(word: Word) -> str:
    if not (word.is_known and word.text.isprintable()):
        return ""
    if word.is_glob:
        return word.text if re.fullmatch(r"[\w./*?=@%+,-]+", word.text) else ""
    return shlex.quote(word.text)


def propose_path(tool: str, path: Path, workspace: Workspace, *, is_exact: bool) -> str:
    """The top folder in the workspace; outside it, no more than the file or folder itself."""
    if not str(path).isprintable():
        return ""
    if workspace.contains(path) and path != workspace.root:
        first, *rest = path.relative_to(workspace.root).parts
        if rest and not is_exact:
            return f"{tool}({'/' if first[0] in '!#~ ' else ''}{escape(first)}/**)"
        return f"{tool}(/{escape(workspace.display(path))})"
    home = Path(os.path.realpath(Path.home()))
    if home.is_relative_to(path):
        return ""
    text = f"~/{path.relative_to(home)}" if path.is_relative_to(home) else f"/{path}"
    return f"{tool}({escape(text)}{'/**' if os.path.isdir(path) else ''})"
