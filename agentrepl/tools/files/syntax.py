"""Finds the syntax error that a change has brought into a file. Nothing in the file is run.

A parser stops at the first error, and may not know a dialect. So a file that did not parse before
the change is reported only if its first error is now another, and no further down.
"""

import ast
import json
import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from attrs import evolve

from agentrepl.core.config.toml_document import TooDeep, statement_ends
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.core.regex import lazy_regex
from agentrepl.core.text import valid_text

MAX_CHARS = 300_000  # Python's compiler holds up every thread, for up to a second a megabyte
_MAX_NOTEBOOK_CHARS = 16_000_000  # most of which are outputs
_MAX_YAML_DEPTH = 100
_SHELL_SECONDS = 2
_SOURCE_NAME = "agentrepl-syntax-check"
_HAS_COMMENTS = lazy_regex(
    r"(?:^|/)(?:[tj]sconfig[^/]*|\.?(?:eslintrc|babelrc|devcontainer|deno|turbo)\.json"
    r"|\.(?:vscode|devcontainer|zed)/[^/]+)$|\.jsonc$"
)
_JSON_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = lazy_regex(rf"{_JSON_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = lazy_regex(rf"{_JSON_STRING}|,(?=\s*+[\]}}])")
_TEMPLATE = lazy_regex(r"(?<!\$)\{\{|\{%|<%")
_MAGIC = lazy_regex(r"^[ \t]*+(?:[%!?]|[\w, ]++=[ \t]*+[%!])|\?$", re.MULTILINE)

# They would be printed over the screen.
warnings.filterwarnings("ignore", module=_SOURCE_NAME)


@frozen
class SyntaxProblem:
    language: str
    line: int
    message: str
    cell: int = 0  # of a notebook, counted from 1

    @property
    def place(self) -> str:
        return f"cell {self.cell}, " * bool(self.cell) + f"line {self.line}"

    def __str__(self) -> str:
        return f"Syntax error at {self.place}, for {self.language}: {valid_text(self.message)}"


_Parser = Callable[[str], SyntaxProblem | None]


def new_problem(workspace: Workspace, name: str, before: str, after: str) -> SyntaxProblem | None:
    """Return the error that the file `name` has after a change and had not before. It blocks."""
    parse = _parser_for(workspace, name, after.partition("\n")[0])
    most = _MAX_NOTEBOOK_CHARS if parse is _notebook else MAX_CHARS
    if parse is None or max(len(before), len(after)) > most:
        return None
    before, after = (text.replace("\r\n", "\n") for text in (before, after))
    try:
        problem = parse(after) if after.strip() else None
        earlier = parse(before) if problem and before.strip() else None
    except (RecursionError, MemoryError, ValueError, TooDeep, OSError, subprocess.TimeoutExpired):
        return None  # the parser's limits say nothing about the file
    if problem and earlier:
        is_same = re.sub(r"\d", "", problem.message) == re.sub(r"\d", "", earlier.message)
        if is_same or (problem.cell, problem.line) > (earlier.cell, earlier.line):
            return None
    return problem


def _parser_for(workspace: Workspace, name: str, first_line: str) -> _Parser | None:
    suffix = PurePath(name).suffix.lower()
    shebang = first_line[:200] if first_line.startswith("#!") else ""
    if suffix in (".py", ".pyi") or (not suffix and "python" in shebang):
        return _python
    if re.search(r"\b(?:ba|da)?sh\b", shebang) if shebang else suffix in (".sh", ".bash"):
        bash = find_program("bash", workspace) if suffix in ("", ".sh", ".bash") else None
        return partial(_shell, bash) if bash else None
    if suffix in (".json", ".jsonc"):
        return _json_with_comments if _HAS_COMMENTS.search(name) else _json
    return {".toml": _toml, ".yaml": _yaml, ".yml": _yaml, ".ipynb": _notebook}.get(suffix)


def _python(text: str, flags: int = 0) -> SyntaxProblem | None:
    try:
        compile(text, _SOURCE_NAME, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        language = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        return SyntaxProblem(language, error.lineno or 1, error.msg)
    return None


def _json(text: str) -> SyntaxProblem | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return SyntaxProblem("JSON", error.lineno, error.msg.removesuffix(" at"))
    return None


def _json_with_comments(text: str) -> SyntaxProblem | None:
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return _json(text)


def _toml(text: str) -> SyntaxProblem | None:
    import tomllib

    statement_ends(text)
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, where = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", where)
        return SyntaxProblem("TOML", int(line[1]) if line else text.rstrip().count("\n") + 1, cause)
    return None


def _yaml(text: str) -> SyntaxProblem | None:
    """Parse YAML without building values, so any tag will do. A template is not YAML yet."""
    import yaml

    depth = 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                break
    except yaml.MarkedYAMLError as error:
        if error.problem_mark and not _TEMPLATE.search(text):
            return SyntaxProblem("YAML", error.problem_mark.line + 1, error.problem or "")
    except yaml.YAMLError:
        return None
    return None


def _shell(bash: str, text: str) -> SyntaxProblem | None:
    said = subprocess.run(
        [bash, "--norc", "-O", "extglob", "-n"],
        input=text.encode(),
        capture_output=True,
        env={},
        timeout=_SHELL_SECONDS,
        check=False,
    )
    errors = re.findall(r"line (\d+): (?!warning)(.*)", said.stderr.decode(errors="replace"))
    if not (said.returncode and errors):
        return None
    return SyntaxProblem("bash", int(errors[0][0]), errors[0][1])


def _notebook(text: str) -> SyntaxProblem | None:
    """Check the JSON, and each cell of Python that uses none of IPython's own syntax."""
    if problem := _json(text):
        return problem
    try:
        notebook = json.loads(text)
        about = notebook.get("metadata", {})
        language = about.get("language_info", {}).get("name")
        if (language or about.get("kernelspec", {}).get("language", "python")) != "python":
            return None
        for number, cell in enumerate(notebook["cells"], 1):
            source = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
            if len(source) > MAX_CHARS or _MAGIC.search(source):
                continue
            if problem := _python(source.lstrip(" "), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
                return evolve(problem, cell=number)
    except (KeyError, TypeError, AttributeError):
        return None
    return None
