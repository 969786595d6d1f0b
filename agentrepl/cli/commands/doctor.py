"""`agentrepl doctor` checks what agentrepl needs of this machine, and says how to mend it.

It cannot tell whether a key is accepted. `[keys]` and formatter plugins are checked only when the
screen opens.
"""

import codecs
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agentrepl.agent.calls.results import describe_crash
from agentrepl.agent.instructions.commands import find_templates
from agentrepl.agent.instructions.rules import find_rules
from agentrepl.agent.instructions.sources import SourceReader
from agentrepl.agent.instructions.subagents import find_subagents
from agentrepl.cli.claude_summary import summarize
from agentrepl.cli.first_run import find_providers
from agentrepl.cli.pipes import print_result
from agentrepl.cli.project import Project, open_project, working_folder
from agentrepl.core.config.command_trust import find_command_grants
from agentrepl.core.config.discovery import shown_path
from agentrepl.core.config.loading import user_file
from agentrepl.core.config.settings import Settings
from agentrepl.core.credentials import is_masked
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import config_folder, data_folder, state_folder
from agentrepl.core.fs.repository import project_root
from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.core.humanize import plural, size
from agentrepl.core.masking import mask
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.streams import is_terminal
from agentrepl.model.names import model_id
from agentrepl.model.providers.claude.endpoints import chosen_cloud, has_credentials
from agentrepl.model.providers.discovery import sign_of
from agentrepl.model.providers.registry import make_model
from agentrepl.model.providers.table import (
    BUILT_IN,
    DEFAULT_PROVIDER,
    find_endpoint,
    provider_names,
    split_model,
)
from agentrepl.policy.preview import overlay
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.store.index import conversations_folder
from agentrepl.undo.retention import snapshots_folder
from agentrepl.view.text.clean import reveal
from agentrepl.view.text.themes import load_theme

_log = logging.getLogger(__name__)

_OK, _WARN, _FAIL = "ok", "warn", "FAIL"  # only what stops agentrepl from working fails
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_PROGRAM_SECONDS = 5
_LEAST_FREE_BYTES = 500 * 1024**2
_MUCH_BYTES = 2 * 1024**3

Findings = Iterator[tuple[str, str]]  # a grade and a line


@frozen
class _Subject:
    """Holds the folder that is being checked, and its settings if they load."""

    workspace: Workspace
    project: Project | None  # None if the settings have a mistake
    mistake: str = ""


def doctor() -> int:
    """Print a line for each finding, and return 1 if any check failed."""
    subject, code = _subject(), 0
    for name, check in _CHECKS.items():
        for grade, text in _findings(check, subject):
            unwritten = print_result(f"{grade:<4}  {name:<11}  {_safe(text)}")
            code = code or unwritten or int(grade == _FAIL)
    return code


def _subject() -> _Subject:
    workspace = Workspace(working_folder())
    try:
        return _Subject(workspace, open_project())
    except UsageError as error:
        return _Subject(workspace, None, str(error))


def _findings(check: Callable[[_Subject], Findings], subject: _Subject) -> Findings:
    try:
        yield from check(subject)
    except Exception as error:  # noqa: BLE001 (the other checks must still run)
        _log.error("A check crashed", exc_info=error)
        yield _WARN, f"not checked: {describe_crash(error)}. Please report it."


def _safe(text: str) -> str:
    """Mask keys in a finding: a mistake quotes its line, and a server its own words."""
    names = [
        *_KEYS,
        *(row.key_variable for row in BUILT_IN.values()),
        *filter(is_masked, os.environ),
    ]
    for key in filter(None, (os.environ.get(name, "").strip() for name in names)):
        text = text.replace(key, "[masked]") if len(key) >= 8 else text
    return reveal(" ".join(mask(text).split()))


def _credentials(subject: _Subject) -> Findings:
    settings = subject.project.configuration.settings if subject.project else Settings()
    provider = split_model(model_id(None, settings.model), settings)[0]
    if provider == DEFAULT_PROVIDER:
        yield from _claude_credentials(settings)
        return
    try:
        endpoint = find_endpoint(provider, settings)
    except UsageError:
        yield _WARN, "not checked. Mend the settings first."
        return
    if endpoint.key_problem:
        yield _FAIL, f"{endpoint.key_problem}. Set it to your key."
    elif endpoint.key:
        yield _OK, f"{endpoint.row.key_variable} is set; not tried against the API"
    else:
        yield _OK, f"{provider} is sent no key"


def _providers(subject: _Subject) -> Findings:
    """Name the providers besides Claude that are set up. Nothing is sent to any."""
    settings = subject.project.configuration.settings if subject.project else Settings()
    chosen, findings = split_model(model_id(None, settings.model), settings)[0], []
    for name in provider_names(settings):
        try:
            endpoint = find_endpoint(name, settings)
        except UsageError as error:
            findings.append((_WARN, str(error)))
            continue
        sign, problem = sign_of(endpoint), endpoint.key_problem
        if sign and problem:
            findings.append((_WARN, f"{problem}. Set it to your key."))
        elif sign:
            findings.append((_OK, f"{name}: {sign}; not tried. Use --model {name}:MODEL"))
        elif name == chosen and endpoint.row.is_local:
            advice = f"Start the server, or check {endpoint.url_source}."
            findings.append((_FAIL, f"{name}: nothing listens at {endpoint.host}. {advice}"))
    yield from findings or [(_OK, "no other provider is set up")]


def _claude_credentials(settings: Settings) -> Findings:
    name = next((name for name in _KEYS if os.environ.get(name)), None)
    with suppress(UsageError):  # which the check of the settings reports
        name = name and make_model(settings, None).provider.credential_variable
    key = os.environ.get(name or "", "").strip()
    cloud = chosen_cloud(settings)
    if cloud:
        yield _OK, f"left to the client for {cloud.title}; not tried"
    elif not has_credentials() and find_providers(settings):
        yield _WARN, "none for Claude. Set ANTHROPIC_API_KEY, or use one of the providers below."
    elif not has_credentials():
        yield _FAIL, "none found. Make a key at https://platform.claude.com; set ANTHROPIC_API_KEY."
    elif name and not (key and key.isascii() and key.isprintable()):
        yield _FAIL, f"{name} is blank, or has a character that no key has. Copy it again."
    else:
        yield _OK, f"{name or 'a profile or an identity'} is set; not tried against the API"


def _settings(subject: _Subject) -> Findings:
    if subject.project is None:
        yield _FAIL, subject.mistake
        return
    configuration = subject.project.configuration
    try:
        with configuration.checked():
            make_model(configuration.settings, None)
            load_theme(configuration.settings.ui.theme, config_folder() / "themes")
    except UsageError as error:
        yield _FAIL, str(error)
        return
    files = [str(each.path) for each in configuration.documents]
    yield _OK, " and ".join(files) or f"the defaults; yours would go in {user_file()}"


def _guards(subject: _Subject) -> Findings:
    if subject.project is None:
        yield _WARN, "not checked. Mend the settings first."
        return
    root, configuration = subject.workspace.root, subject.project.configuration
    notices = list(configuration.guard_notices)
    sources = SourceReader(root, project_root(root), lambda _: False, notices.append)
    for find in (find_templates, find_subagents, find_rules):
        find(sources)
    stops = [e for e in subject.project.permissions.entries() if e.kind in ("ask", "deny")]
    files = dict.fromkeys(str(each.path) for each in configuration.claude_settings if each.rules)
    hooks = sum(hook.when == "before" for hook in configuration.hooks.values())
    found = f"{plural(len(stops), 'deny or ask rule')} and {plural(hooks, 'hook')} before calls"
    yield _OK, found + f"; with the rules of {' and '.join(files)}" * bool(files)
    yield from ((_WARN, notice) for notice in notices)


def _untrusted_commands(subject: _Subject) -> Iterator[str]:
    for grants in find_command_grants(subject.workspace.root):
        if grants.is_waiting:
            where = shown_path(grants.place, subject.workspace.root)
            yield f"Ignored in {where}: allowed-tools of commands. To trust them: agentrepl trust"


def _trust(subject: _Subject) -> Findings:
    if subject.project is None:
        yield _WARN, "not checked. Mend the settings first."
    elif notices := [*subject.project.configuration.trust_notices, *_untrusted_commands(subject)]:
        yield from ((_WARN, notice) for notice in notices)
    else:
        yield _OK, "nothing in this project waits for it"


def _claude_code(subject: _Subject) -> Findings:
    """Say what is taken from each of Claude Code's settings files, and what cannot be."""
    root = subject.workspace.root
    for file in subject.project.configuration.claude_settings if subject.project else ():
        summary, shown = summarize(file, root), shown_path(file.path, root)
        if file.is_trusted or not file.grants.keys:
            yield _OK, f"{shown}: {summary.counts}"
        elif file.is_outer:
            yield _WARN, f"{shown}: {summary.counts}; not taken, as it is outside this project"
        else:
            yield _WARN, f"{shown}: {summary.counts}; to take them: agentrepl trust"
        yield from ((_WARN, f"{shown}: not taken: {line}") for line in summary.omissions)


def _terminal(_: _Subject) -> Findings:
    term = os.environ.get("TERM", "")
    if not is_terminal(sys.stdout):
        yield _WARN, "stdout is not a terminal. Run this in one; without one, use -p or --plain."
    elif term in ("", "dumb"):
        yield _WARN, f"TERM is {term or 'not set'}. For the full screen, set it to your terminal's."
    elif codecs.lookup(sys.stdout.encoding).name != "utf-8":
        yield _WARN, "the locale is not UTF-8, so glyphs are ASCII. Set LANG=C.UTF-8."
    else:
        from agentrepl.ui.screen.terminal.colours import Colours

        bits = int(Colours(os.environ).depth.value.split("_")[1])
        colours = {1: "no colour", 24: "true colour"}.get(bits, f"{2**bits} colours")
        columns, lines = shutil.get_terminal_size()
        yield _OK, f"{term}, {columns}x{lines}, UTF-8, {colours}"


def _clipboard(_: _Subject) -> Findings:
    from agentrepl.ui.screen.browsing.clipboard import is_remote, tools_to_try

    usable = (tool[0] for tool in tools_to_try(os.environ))
    through = "so copying goes through the terminal. Let it accept OSC 52"
    if is_remote(os.environ):
        yield _WARN, f"this is over SSH, {through}."
    elif found := next(filter(shutil.which, usable), None):
        yield _OK, f"{found} is installed"
    else:
        yield _WARN, f"no tool, {through}, or on a desktop install wl-clipboard or xclip."


def _program(
    name: str, package: str, without: str, grade: str = _WARN
) -> Callable[[_Subject], Findings]:
    """Return a check that a program runs. `without` says what is lost if it does not."""

    def check(subject: _Subject) -> Findings:
        # One that a project brought along is not run.
        if path := find_program(name, subject.workspace):
            if version := _version(path):
                yield _OK, version
            else:
                yield grade, f"{path} does not run, so {without}. Install {package} again."
        elif found := shutil.which(name):
            yield _OK, f"{found}; not tried, because it is inside this folder"
        else:
            yield grade, f"not on PATH, so {without}. Install {package}."

    return check


def _version(path: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PROGRAM_SECONDS,
        )
        return said.decode(errors="replace").partition("\n")[0]
    return ""


def _sandbox(subject: _Subject) -> Findings:
    sandbox = Sandbox(subject.workspace)
    try:
        problem = sandbox.problem().rstrip(".")
    finally:
        sandbox.close()
    if problem:
        yield _WARN, f"auto mode will ask about commands: {problem}."
    else:
        yield _OK, "bubblewrap ran a command here"


def _preview(subject: _Subject) -> Findings:
    if problem := overlay.problem(subject.workspace).rstrip("."):
        yield _WARN, f"commands cannot be previewed: {problem}."
    else:
        yield _OK, "a command ran over a throw-away overlay here"


def _servers(subject: _Subject) -> Findings:
    if subject.project is None:
        yield _WARN, "not checked. Mend the settings first."
        return
    from agentrepl.tools.mcp.server import probe, unmatched_guards

    configuration, rules = subject.project.configuration, subject.project.permissions.rules
    unmatched: list[str] = []
    found = probe(
        configuration,
        subject.workspace.root,
        lambda server: unmatched.extend(unmatched_guards(server, rules, configuration.hooks)),
    )
    yield from ((_WARN, notice) for notice in unmatched)
    for name, tools in found:
        if isinstance(tools, int):
            yield _OK, f"{name}: {plural(tools, 'tool')}"
        else:
            advice = " Mend or remove its entry." * ("/mcp login" not in tools)
            yield _WARN, f"{name}: {tools.rstrip('.')}.{advice}"
    if not found:
        yield _OK, "no server is set and trusted"


def _disk(_: _Subject) -> Findings:
    conversations = _bytes_in(conversations_folder()) + _bytes_in(data_folder() / "outputs")
    logs = _bytes_in(state_folder())
    use = (
        f"conversations {size(conversations)}, snapshots {size(_bytes_in(snapshots_folder()))}, "
        f"logs {size(logs)}"
    )
    for folder, variable in ((data_folder(), "XDG_DATA_HOME"), (state_folder(), "XDG_STATE_HOME")):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            yield _WARN, f"{use}. Nothing can be saved in {nearest}. Mend it, or set {variable}."
            return
        if (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
            yield _WARN, f"{use}. {size(free)} is free in {nearest}. Make room, or set {variable}."
            return
    if conversations > _MUCH_BYTES:
        yield _WARN, f"{use}. To remove some: agentrepl list --all, then --delete ID"
    elif logs > _MUCH_BYTES:
        yield _WARN, f"{use}. You may delete the logs in {state_folder()}."
    else:
        yield _OK, f"{use}; in {data_folder()} and {state_folder()}"


def _bytes_in(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


_CHECKS: dict[str, Callable[[_Subject], Findings]] = {
    "credentials": _credentials,
    "providers": _providers,
    "settings": _settings,
    "trust": _trust,
    "claude code": _claude_code,
    "guards": _guards,
    "terminal": _terminal,
    "clipboard": _clipboard,
    "bash": _program("bash", "bash", "no command can run", _FAIL),
    "rg": _program("rg", "ripgrep", "searches are slower"),
    "git": _program("git", "git", "the model cannot see a repository's state"),
    "sandbox": _sandbox,
    "preview": _preview,
    "mcp": _servers,
    "disk": _disk,
}
