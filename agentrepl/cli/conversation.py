"""From options to a running conversation, on the screen or without it."""

import asyncio
import sys
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.agent.undo_service import delete_with_snapshots
from agentrepl.cli import stored
from agentrepl.cli.commands.trust import offer_trust
from agentrepl.cli.layouts import full_appearance, show
from agentrepl.cli.options import Opened, Options
from agentrepl.cli.project import Project, chosen_cloud, claude_model, open_project
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event, Level, Noticed, Outcome, TurnEnded
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.gc_tuning import collect_everything
from agentrepl.core.runtime.streams import ask_yes_no, is_terminal, read_prompt
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.core.session import Sequel
from agentrepl.model.providers.claude.endpoints import has_credentials
from agentrepl.store.log import Log
from agentrepl.store.recovery import still_unsent

if TYPE_CHECKING:
    from agentrepl.cli.layouts import MakeAgent
    from agentrepl.view.rows.appearance import Appearance


_NO_KEY = """No API key was found. Make one at https://platform.claude.com and set it:

    export ANTHROPIC_API_KEY=...

Or look around first with `agentrepl demo`, which needs no key."""


def converse(options: Options) -> int:
    try:
        return _converse(options)
    except UsageError as error:
        from agentrepl.cli.headless import print_refusal

        print_refusal(options.output, str(error))
        raise


def _converse(options: Options) -> int:
    _check(options)
    project = open_project()
    if not (chosen_cloud(project.configuration.settings) or has_credentials()):
        if options.prints:
            raise UsageError(_NO_KEY)
        tell(_NO_KEY)
        return _offer_demo(options)
    if not options.prints:
        project = offer_trust(project, options.layout)
    with project.configuration.checked(), TYPE_AHEAD.across_screens():
        # A bad URL stops it before any fork.
        claude_model(project.configuration.settings, options.model, options.base_url)
        return _print(options, project) if options.prints else _show(options, project)


def _check(options: Options) -> None:
    if options.tools is not None:
        from agentrepl.cli.wiring import chosen_tools

        chosen_tools(options.tools)
    if options.fork and not options.continues and options.resume is None:
        raise UsageError("--fork needs a conversation to copy. Add -c, or -r ID.")
    if options.prints and options.resume == "":
        raise UsageError("With -p, -r needs an id. `agentrepl list` shows them.")


def _print(options: Options, project: Project) -> int:
    from agentrepl.cli.headless import answer
    from agentrepl.cli.wiring import make_agent

    for notice in project.configuration.notices:
        tell(notice)
    prompt = read_prompt(options.prompt)
    log = _first_log(options, project, options.resume)
    with stored.closing(log):
        mode, notices = _first_mode(options, project, log)
        for each in (*stored.notices(log, project.workspace.root), *notices):
            tell(each.text)
        for unsent in still_unsent(log.past.events):
            tell(f"Not sent last time: {unsent}")
        opened = Opened(options, project, log, mode, prompt)
        how = options.output or "text", options.max_turns, options.max_cost
        return asyncio.run(answer(partial(make_agent, opened, None), prompt, *how))


def _show(options: Options, project: Project) -> int:
    workspace, start = project.workspace, options.resume
    appearance, notices = full_appearance(project.configuration, options.layout)
    layout = appearance.settings.ui.layout
    # With --plain, what is piped in is the user's side of the dialogue, a line at a time.
    is_dialogue = options.layout == "plain"
    prompt = options.prompt if is_dialogue else read_prompt(options.prompt)
    if start == "" and (start := stored.choose(workspace.root, appearance)) is None:
        return 0
    log = _first_log(options, project, start)
    mode, about_mode = _first_mode(options, project, log)
    told: list[Event] = [*notices, *about_mode]
    # A pipe is read ahead, so the lines after a /clear would be lost.
    can_switch = layout != "plain" or is_terminal(sys.stdin)
    while True:
        opened = Opened(options, project, log, mode, prompt)
        opened.can_switch = can_switch
        opening = stored.backlog(log, workspace.root, told)
        with stored.closing(log):
            load = partial(_agent_maker, opened)
            code = show(load, opened.model.name, mode, workspace, appearance, prompt, opening)
        if code or opened.agent is None or opened.agent.sequel is None:
            if log.is_stored and is_terminal(sys.stderr):  # not after a hang-up
                tell(stored.way_back(log))
            return code

        prompt, mode = "", opened.agent.info.mode or mode
        log, told = follow(log, opened.agent.sequel, project, appearance)
        if opened.agent.models and opened.agent.models.has_switched:
            options = evolve(options, model=None)  # /model has the last word
        if not log.metadata.model:
            log.metadata = evolve(log.metadata, model=opened.model.name)
        del opened, opening, load
        collect_everything()


def _first_log(options: Options, project: Project, start: str | None) -> Log:
    folder = project.workspace.root
    if options.continues:
        start = stored.latest(folder)
    if start is None:
        return Log()
    return stored.open_stored(start, folder, forks=options.fork, may_ask=not options.prints)


def _first_mode(options: Options, project: Project, log: Log) -> tuple[Mode, list[Noticed]]:
    kept = log.metadata.mode
    may_return = kept in list(Mode) and kept != Mode.BYPASS
    mode = project.mode(options.mode or (kept if may_return else None))
    if kept == Mode.BYPASS and mode is not Mode.BYPASS and not options.mode:
        return mode, [Noticed(f"The mode is {mode}: bypass comes back only with --mode bypass.")]
    return mode, []


def _agent_maker(opened: Opened) -> "MakeAgent":
    from agentrepl.cli.wiring import make_agent

    return partial(make_agent, opened)


def _offer_demo(options: Options) -> int:
    if not ask_yes_no("\nRun the demo now?", by_default=True):
        return 2
    from agentrepl.cli.commands.demo import demo

    return demo(options.layout)


def follow(
    closed: Log, sequel: Sequel, project: Project, appearance: "Appearance"
) -> tuple[Log, list[Event]]:
    """The next log, and the end of its opening. If that fails, the last one is opened again."""
    folder, told = project.workspace.root, list[Event]()
    try:
        start = sequel.resumes
        if start == "":
            start = stored.choose(folder, appearance, but=closed.id) or ""
        if start != "":
            log = _open(closed, sequel, start, project)
            return log, _parting(closed, sequel)
    except UsageError as error:
        told.append(Noticed(str(error), Level.ERROR))
    with suppress(UsageError):
        return stored.open_stored(closed.id, folder, forks=False, may_ask=False), told
    return Log(), told


def _open(closed: Log, sequel: Sequel, start: str | None, project: Project) -> Log:
    if sequel.deletes:
        delete_with_snapshots(closed.id)
    if start is None:
        return Log()
    root, seq = project.workspace.root, sequel.before_seq
    log = stored.open_stored(start, root, forks=seq is not None, may_ask=True, before_seq=seq)
    for event in sequel.carried:
        log.past.add(evolve(event, seq=log.past.last_seq + 1, time=time.time()))
        log.append(log.past.events[-1])
    return log


def _parting(closed: Log, sequel: Sequel) -> list[Event]:
    told: list[Event] = []
    if sequel.deletes:
        told.append(Noticed("The conversation is deleted. This is a new one."))
    elif closed.is_stored:
        told.append(Noticed(f"To go back to the last conversation: /resume {closed.id}"))
    if sequel.draft:
        told.append(TurnEnded(Outcome.DONE, unsent=(sequel.draft,)))
    return told
