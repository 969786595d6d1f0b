"""Code that runs on the API's servers, not on this machine."""

import re

from attrs import evolve

from agentrepl.calls import Call
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments
from agentrepl.formatters.editing import format_edit, format_write
from agentrepl.formatters.reading import format_read
from agentrepl.formatters.shell import process_view
from agentrepl.formatters.view import Keep, View
from agentrepl.render.blocks import Code

_SAMPLE_CHARACTERS = 2_000
_SIGNS = {
    "python": r"#!.*python|from [\w.]+ import |import [\w., ]+$|def \w+\(|print\(",
    "javascript": r"#!.*node|(?:const|let) \w+ = |function \w*\(|console\.log\(",
    "bash": r"#!.*sh\b|(?:echo|cd|ls|cat|pip|export|mkdir) (?!=)",
    "sql": r"(?i:select .* from |create table |insert into )",
}
_EDITOR = {"view": format_read, "create": format_write, "str_replace": format_edit}


def format_code_execution(call: Call) -> View:
    arguments = Arguments.of(call)
    code = arguments.required("code", "command")
    language = arguments.text("language") or ("bash" if arguments.has("command") else _guess(code))
    first, _, rest = code[:_SAMPLE_CHARACTERS].strip().partition("\n")
    argument = [*parts.styled("class:command", first), *parts.styled("class:muted", rest and " …")]
    view = process_view(call, "Run Code", argument)
    source = [Code(code, language, first_line=1)] if rest else []
    view = evolve(
        view,
        summary=parts.joined(language if code else "", view.summary),
        body=[*source, *view.body],
        subject=code,
    )
    return evolve(view, preview=source, keep=Keep.TAIL) if call.is_streaming else view


def format_remote_editor(call: Call) -> View:
    formatter = _EDITOR.get(Arguments.of(call).required("command"))
    if formatter is None:
        return View(parts.title("Remote File"), parts.styled("", Arguments.of(call).text("path")))
    view = formatter(call)
    # The path is on the server: it must not be taken for, or opened as, a file of the user's.
    return evolve(
        view,
        title=[(style, text.replace("File", "Remote File")) for style, text in view.title],
        argument=parts.styled("", view.subject),
        location=None,
    )


def _guess(code: str) -> str:
    sample = code[:_SAMPLE_CHARACTERS]
    found = (name for name, sign in _SIGNS.items() if re.search(f"(?m)^ *(?:{sign})", sample))
    return next(found, "python")
