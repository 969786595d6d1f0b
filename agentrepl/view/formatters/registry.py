"""This module picks a call's formatter, falls back if that fails, and adds the marks of any row."""

import logging
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from attrs import evolve

from agentrepl.core.calls import (
    AGENT_CALL,
    MERGE_CONFLICTS,
    MERGE_WORKTREE,
    TODO_TOOLS,
    TURN_CHANGES,
    Call,
    Facts,
    HookRun,
    Permit,
)
from agentrepl.core.config.schema import SettingError, nearest, suggest_choice
from agentrepl.core.config.settings import Opening, ToolSettings, Verbosity
from agentrepl.core.humanize import plural, some_of
from agentrepl.view.formatters import changes, overrides, parts, read, search, shell, tasks, web
from agentrepl.view.formatters.default import (
    format_agent_call,
    format_default,
    format_loaded_tools,
    format_orphan,
)
from agentrepl.view.formatters.parts import UnexpectedArguments
from agentrepl.view.formatters.read import format_skill
from agentrepl.view.formatters.view import Fold, Formatter, View, check_view
from agentrepl.view.text.blocks import Output, Text

_NOTHING_TO_ALLOW = Permit("changes nothing")
FORMATTERS = (
    Formatter(("read", "Read", "read_file"), read.format_read, Fold.LINE),
    Formatter(("write", "Write", "write_file"), changes.format_write),
    Formatter(("edit", "Edit", "replace"), changes.format_edit),
    Formatter(("multi_edit", "MultiEdit", "apply_patch"), changes.format_multi_edit),
    Formatter((AGENT_CALL,), format_agent_call, Fold.LINE),
    Formatter((TURN_CHANGES,), changes.format_turn_changes),
    Formatter(("bash", "Bash", "run_shell_command", "exec_command", "shell"), shell.format_bash),
    Formatter(("bash_output", "BashOutput"), shell.format_bash_output),
    Formatter(("bash_input", "write_stdin"), shell.format_bash_output),
    Formatter(("bash_kill", "KillShell"), shell.format_bash_kill),
    Formatter(
        ("grep", "Grep", "grep_search", "search_file_content"), search.format_grep, Fold.LINE
    ),
    Formatter(("glob", "Glob", "find"), search.format_glob, Fold.LINE),
    Formatter(("list_dir", "LS", "list_directory", "ls"), search.format_list_dir, Fold.LINE),
    Formatter(TODO_TOOLS, tasks.format_todos, Fold.FULL),
    Formatter(("skill", "Skill"), format_skill, Fold.LINE),
    Formatter(("load_mcp_tools",), format_loaded_tools, Fold.LINE),
    Formatter(("web_fetch", "WebFetch"), web.format_fetch, Fold.LINE),
    Formatter(
        ("web_search", "WebSearch", "google_web_search", "web_search_call"),
        web.format_search,
        Fold.LINE,
    ),
    Formatter(("code_execution", "bash_code_execution"), shell.format_code_execution),
    Formatter(("text_editor_code_execution",), shell.format_remote_editor),
    Formatter(("task", "Task", "Agent", "invoke_agent"), tasks.format_task),
    Formatter((MERGE_WORKTREE, MERGE_CONFLICTS), changes.format_merge),
    Formatter(("ask_user",), tasks.format_question),
)
logger = logging.getLogger(__name__)
_DEFAULT = Formatter(("*",), format_default)
_ORPHAN = Formatter(("",), format_orphan)
_OUR_NAMES = {name: formatter.names[0] for formatter in FORMATTERS for name in formatter.names}


class Registry:
    """Finds a tool's formatter: the first of `extra` that matches, else a built-in one.

    An extra formatter, or a table of `tools`, for one of our names also takes its aliases.
    """

    def __init__(
        self,
        extra: Sequence[Formatter] = (),
        tools: Mapping[str, ToolSettings] | None = None,
        verbosity: Verbosity = "normal",
    ) -> None:
        self._extra = tuple(extra)
        self._tools = tools or {}
        self._verbosity = verbosity
        self._chosen = lru_cache(maxsize=1024)(self._choose)

    def view(self, call: Call) -> View:
        """Format a call, without ever raising.

        What a formatter cannot draw gets the default view, with a note.
        """
        formatter, settings = self._chosen(call.name)
        shown = overrides.without_hidden(call, settings)
        try:
            view = check_view(formatter(shown))
        except UnexpectedArguments as error:
            logger.debug("unexpected arguments for %r", call.name, exc_info=True)
            is_whole = len(shown.arguments) == len(call.arguments)
            view = _fallback(shown, f"unexpected arguments: {error}" if is_whole else "")
        except (Exception, SystemExit) as error:
            logger.exception("the formatter for %r failed", call.name)
            who = formatter.source or "formatter"
            view = _fallback(shown, f"{who} failed: {type(error).__name__}: {error}")
        return with_marks(overrides.with_overrides(view, call, settings, self._verbosity), call)

    def fold(self, name: str) -> Fold:
        formatter, settings = self._chosen(name)
        return overrides.fold(formatter.fold, settings, self._verbosity)

    def opening(self, name: str) -> Opening:
        """Return what Enter does with a call of this tool."""
        return self._chosen(name)[1].open or "inline"

    def canonical(self, name: str) -> str:
        """Return our name for another agent's tool. Any other name is returned as it is."""
        return _OUR_NAMES.get(name, name)

    def check_settings(self) -> list[str]:
        """Return notices for names that look misspelt. A wrong `like` raises `SettingError`."""
        own = [each.names[0] for each in (*FORMATTERS, *self._extra)]
        notices = []
        for name, settings in self._tools.items():
            if settings.like and self._find(settings.like) is _DEFAULT:
                problem = (
                    f"no formatter is named {settings.like}. {suggest_choice(settings.like, own)}"
                )
                raise SettingError(("tools", name, "like"), problem)
            # Any name may be a tool of another agent or server, so this is never an error.
            is_unknown = self._find(name) is _DEFAULT and not {*"*?["} & {*name}
            if is_unknown and not settings.like and (close := nearest(name, own, cutoff=0.75)):
                notices.append(f"[tools.{name}] names no built-in tool. Did you mean {close}?")
        return notices

    def _choose(self, name: str) -> tuple[Formatter, ToolSettings]:
        if not name:
            return _ORPHAN, ToolSettings()
        settings = overrides.settings_for((name, self.canonical(name)), self._tools)
        return self._find(settings.like or name), settings

    def _find(self, name: str) -> Formatter:
        for candidate in (name, self.canonical(name)):
            for formatter in self._extra:
                if any(fnmatchcase(candidate, pattern) for pattern in formatter.names):
                    return formatter
        return next((formatter for formatter in FORMATTERS if name in formatter.names), _DEFAULT)


def _fallback(call: Call, note: str) -> View:
    try:
        view = format_default(call)
    except Exception:
        # Arguments nested deeper than the interpreter's stack get here.
        logger.exception("the default formatter failed for %r", call.name)
        answer = parts.result_text(call)
        view = View(parts.title(call.name), body=[Text(answer)] if answer else [])
    return evolve(view, summary=parts.joined(view.summary, parts.clipped(note, 120)))


def with_marks(view: View, call: Call) -> View:
    """Add what any row says of how its call came to run, of its hooks, and of undoing it."""
    if call.is_users_own:
        view = evolve(_marked(view, "class:badge", "you"), details=())
    elif call.permit and call.permit != _NOTHING_TO_ALLOW:
        view = _permitted(view, call.permit)
    if call.running_hook and call.status.is_open:
        view = _marked(view, "class:accent", f"running hook {call.running_hook}")
    if call.waits_for and call.status.is_open:
        view = _marked(view, "class:warning", f"waiting for {call.waits_for}")
    for run in call.facts.hooks:
        view = _hooked(view, run)
    if unreported := call.facts.unreported:
        style = "class:warning" if call.is_outcome_unknown else ""  # a crowded row keeps a warning
        view = _marked(view, style, f"{unreported} not reported")
    if call.is_rerun_outside:
        view = _marked(view, "class:warning", "outside the sandbox")
    view = _with_sandbox_stops(view, call.facts)
    if unlike := call.facts.unlike_preview:
        view = _marked(view, "class:warning", f"differs from the preview: {unlike}")
    view = _with_undo_marks(view, call)
    return _marked(view, "class:badge", "not in context") if call.is_left_out else view


def _marked(view: View, style: str, words: str) -> View:
    """Put a note at the start of a view's summary."""
    return evolve(view, summary=parts.joined(parts.styled(style, words), view.summary))


def _with_undo_marks(view: View, call: Call) -> View:
    """Add what an undo cannot restore, and how much of the call has been taken back."""
    changes = call.facts.changes
    if uncovered := call.facts.uncovered:
        # The list may not fit on the line, where the count of changes would then pass for all.
        mark = parts.styled("class:warning", "partial undo" * bool(changes))
        none = [("class:warning", "no undo"), ("", f": {uncovered}")]
        gaps = f"undo skips {uncovered}" if mark else none
        view = evolve(view, summary=parts.joined(mark, view.summary, gaps))
    if call.left_paths:
        but = f"undone but for {plural(len(call.left_paths), 'file')}"
        is_all = len(call.left_paths) == len(changes)
        return _marked(view, "class:warning", "left alone" if is_all else but)
    if not (call.is_undone or call.reverted):
        return view
    counts = {path: len(hunks) for path, hunks in call.reverted.items()}
    if not call.is_undone and counts != {change.path: len(change.hunks) for change in changes}:
        return _marked(view, "class:warning", "partly reverted")
    struck = [(f"{style} class:strike", text) for style, text in view.argument]
    view = _marked(view, "class:warning", "undone" if call.is_undone else "reverted")
    return evolve(view, argument=struck, preview=())


def _with_sandbox_stops(view: View, facts: Facts) -> View:
    """Add what the sandbox kept from a command, whose own output may not say."""
    if write := facts.stopped_write:
        mark, detail = "! write stopped", f"the sandbox seems to have stopped {write}"
    elif hosts := facts.refused_hosts:
        mark, detail = "! host refused", f"the sandbox refused {some_of(hosts)}"
    else:
        return view
    return evolve(_marked(view, "class:warning", mark), details=parts.joined(view.details, detail))


def _hooked(view: View, run: HookRun) -> View:
    """Add a hook's run to the body, leaving the preview the call's own.

    The summary tells of an after-hook's trouble or objection.
    """
    words = f"hook {run.name} {run.outcome}"
    is_notable = run.when == "after" and run.outcome != "ran"
    style = "class:warning" if is_notable or run.is_failure else "class:muted"
    output = [Output(run.output)] if run.output else []
    return evolve(
        view,
        summary=parts.joined(view.summary, parts.styled(style, words * is_notable)),
        body=[*view.body, Text(f"{run.when}: {words}", style), *output],
        preview=view.body if view.preview is None else view.preview,
    )


def _permitted(view: View, permit: Permit) -> View:
    if permit.is_unheld:
        view = _marked(view, "class:warning", "! not held")
        return evolve(view, details=parts.joined(view.details, permit.why))
    mark = parts.styled("class:warning", "! ran unasked" * permit.is_marked)
    revised = parts.styled("class:badge", "edited by you" * permit.is_revised)
    why = permit.why if permit.why.startswith("you ") else f"allowed: {permit.why}"
    return evolve(
        view,
        summary=parts.joined(mark, view.summary, revised),
        details=parts.joined(view.details, why, "sandboxed" * permit.is_sandboxed),
    )
