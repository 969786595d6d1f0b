"""This module is start-up: every step from the parsed flags to a running conversation, in order.

The first frame waits only for the settings, the end of the log and the screen. The agent is
imported in a thread behind that frame, by `StoredSource.load`.
"""

import asyncio
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.cli.conversations import check_agent, first_mode, has_key, model_for, session_for
from agentrepl.cli.gc_tuning import finish_loading
from agentrepl.cli.logs import closing_log, first_log, notices, stored_metadata
from agentrepl.cli.options import Options
from agentrepl.cli.pipes import read_prompt
from agentrepl.cli.project import Project, flag_folders, flag_rules, open_project
from agentrepl.cli.tabs import TabSource, closing_tabs, farewells
from agentrepl.cli.worktrees import in_new_worktree, tidy_up, where_it_worked
from agentrepl.core.events import Noticed
from agentrepl.core.fs.worktrees import find_worktree
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.streams import ask_yes_no, can_ask, is_terminal
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.model.providers.registry import check_model
from agentrepl.model.providers.table import split_model
from agentrepl.store import index
from agentrepl.store.recovery import still_unsent

_SILENT_SECONDS = 1.0  # deleting a large worktree takes much longer


def converse(options: Options) -> int:
    """Hold a conversation, and return the exit code. Raises `UsageError`."""
    try:
        _check_flags(options)
        given = flag_rules(options.allow, options.deny)
        reopen = partial(open_project, given=given, added=flag_folders(options.add_dir))
        project = reopen()
        if not options.prints:
            from agentrepl.cli.commands.trust import offer_trust

            project = offer_trust(project, options.layout, reopen)
        settings = project.configuration.settings
        options = evolve(options, base_url_for=split_model(options.model or "", settings)[0])
        with project.configuration.checked():
            stored = stored_metadata(options, project.workspace.root)
            if agent := options.agent or stored.agent:
                check_agent(agent, options, project)
                return _start(options, project)
            if not has_key(options, project, stored.model):
                return _without_key(options, project)
            return _start_ours(options, project)
    except UsageError as error:
        from agentrepl.cli.headless import print_refusal

        print_refusal(options.output, str(error))
        raise


def _start_ours(options: Options, project: Project, told: Sequence[Noticed] = ()) -> int:
    settings = project.configuration.settings
    # A bad URL stops it before any fork.
    check_model(settings, options.model, options.base_url, options.base_url_for)
    return _start(options, project, told)


def _start(options: Options, project: Project, told: Sequence[Noticed] = ()) -> int:
    with TYPE_AHEAD.across_screens():
        return _print(options, project) if options.prints else _interact(options, project, told)


def _interact(options: Options, project: Project, told: Sequence[Noticed]) -> int:
    from agentrepl.cli.layouts import full_appearance, pick, run_layout

    root, start = project.workspace.root, options.resume
    appearance, warnings = full_appearance(project.configuration, options.layout)
    # With --plain, what is piped in is the user's side of the dialogue, a line at a time.
    prompt = options.prompt if options.layout == "plain" else read_prompt(options.prompt)
    if start == "":
        if not (listings := index.own_first(root)):
            raise UsageError("There is no conversation to resume yet. Start one with: agentrepl")
        if (chosen := pick(listings, "resume", appearance)) is None:
            return 0
        start = chosen.id

    with _in_own_checkout(options, project, start) as (project, about_place, folders):
        log = first_log(options, project.workspace.root, start, project.permissions.rules)
        mode, about_mode = first_mode(options, project, log)
        told = [*warnings, *about_place, *about_mode, *told]
        source = TabSource(options, project, log, mode, told, prompt.removeprefix(options.prompt))
        with closing_tabs(source, options) as tabs:
            code = run_layout(source, appearance, prompt)
        folders += (folder for tab in tabs for folder in tab.folders)
        for words in farewells(tabs) if is_terminal(sys.stderr) else ():  # not after a hang-up
            tell(words)
    return code


@contextmanager
def _in_own_checkout(
    options: Options, project: Project, start: str | None
) -> Iterator[tuple[Project, list[Noticed], list[Path]]]:
    """Yield the project to work in, its notices, and the folders to tidy up at the end.

    That is a new worktree if the flags ask for one, or the one that a resumed conversation has.
    """
    if options.worktree:
        project, told = in_new_worktree(project, options, options.prompt)
    else:
        stored = stored_metadata(evolve(options, resume=start), project.workspace.root)
        project, told = where_it_worked(stored.folder, project, options)
    folders = [project.workspace.root]
    try:
        yield project, told, folders
    finally:
        _tidy_up(folders)


def _tidy_up(folders: Sequence[Path]) -> None:
    if not any(map(find_worktree, folders)):
        return
    slow = threading.Timer(_SILENT_SECONDS, tell, ["Tidying up worktrees..."])
    slow.start()
    try:
        outcomes = tidy_up(folders)
    finally:
        slow.cancel()
    for words in outcomes:
        tell(words)


def _print(options: Options, project: Project) -> int:
    """Answer one prompt without a screen, as `-p` asks."""
    from agentrepl.agent.output_schema import OutputSchema
    from agentrepl.cli.headless import answer

    for notice in project.configuration.notices:
        tell(notice)
    schema = None if options.output_schema is None else OutputSchema(Path(options.output_schema))
    prompt = read_prompt(options.prompt)
    with ExitStack() as afterwards:
        place = _in_own_checkout(options, project, options.resume)
        project, about_place, _ = afterwards.enter_context(place)
        root = project.workspace.root
        log = first_log(options, root, options.resume, project.permissions.rules)
        afterwards.enter_context(closing_log(lambda: log))
        mode, about_mode = first_mode(options, project, log)
        for each in (*about_place, *notices(log, root), *about_mode):
            tell(each.text)
        for unsent in still_unsent(log.past.events):
            tell(f"Not sent last time: {unsent}")
        model = model_for(options, project, log)
        session = session_for(options, project, log, model, mode, None, schema)
        if (
            model
            and options.effort
            and session.models
            and options.effort not in session.models.efforts
        ):
            tell(f"--effort is ignored: {model.name} has no effort {options.effort}.")
        session.mentions.take_literally(prompt.removeprefix(options.prompt))
        finish_loading()
        limits = options.max_turns, options.max_cost
        return asyncio.run(
            answer(session, prompt, options.output or "text", *limits, schema=schema)
        )


def _check_flags(options: Options) -> None:
    if options.tools is not None:
        from agentrepl.cli.wiring import chosen_tools

        chosen_tools(options.tools)
    if options.agent == "":
        raise UsageError("--with needs an agent's name, such as claude or codex.")
    if options.fork and not options.continues and options.resume is None:
        raise UsageError("--fork needs a conversation to copy. Add -c, or -r ID.")
    if options.worktree and (options.continues or options.resume is not None):
        raise UsageError("--worktree starts a new conversation. -r alone resumes one in its own.")
    if options.prints and options.resume == "":
        raise UsageError("With -p, -r needs an id. `agentrepl list` shows them.")


def _without_key(options: Options, project: Project) -> int:
    from agentrepl.cli import first_run

    found = first_run.find_providers(project.configuration.settings)
    if options.prints:
        raise UsageError(first_run.no_key_message(found))
    if found and can_ask():
        chosen = first_run.choose_model(found)
    else:
        tell(first_run.no_key_message(found))
        wants_demo = ask_yes_no("\nRun the demo now?", by_default=True)
        chosen = first_run.DemoChosen() if wants_demo else None
    if isinstance(chosen, str):
        told = [Noticed(first_run.how_to_keep(chosen))]
        return _start_ours(evolve(options, model=chosen), project, told)
    if chosen is None:
        return 2
    from agentrepl.cli.commands.demo import demo

    return demo(options.layout)
