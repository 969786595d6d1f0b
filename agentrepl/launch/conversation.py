"""From options to a running conversation, on the screen or without it."""

import asyncio
import sys
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.collecting import collect_everything
from agentrepl.events import Event, Noticed
from agentrepl.faults import UsageError, tell
from agentrepl.launch import stored
from agentrepl.launch.interface import full_appearance, show
from agentrepl.launch.models import chosen_cloud, claude_model
from agentrepl.launch.opened import Opened, Options
from agentrepl.launch.settings import Project, open_project
from agentrepl.launch.trust import offer_trust
from agentrepl.line_question import agrees
from agentrepl.model.credentials import has_credentials
from agentrepl.policy.decision import Mode
from agentrepl.store.log import Log
from agentrepl.store.mending import still_unsent
from agentrepl.streams import is_terminal, read_prompt
from agentrepl.type_ahead import TYPE_AHEAD

if TYPE_CHECKING:
    from agentrepl.launch.interface import MakeAgent

_NO_KEY = """No API key was found. Make one at https://platform.claude.com and set it:

    export ANTHROPIC_API_KEY=...

Or look around first with `agentrepl demo`, which needs no key."""


def converse(options: Options) -> int:
    try:
        return _converse(options)
    except UsageError as error:
        from agentrepl.headless.printing import print_refusal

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
        from agentrepl.launch.agents import chosen_tools

        chosen_tools(options.tools)
    if options.fork and not options.continues and options.resume is None:
        raise UsageError("--fork needs a conversation to copy. Add -c, or -r ID.")
    if options.prints and options.resume == "":
        raise UsageError("With -p, -r needs an id. `agentrepl list` shows them.")


def _print(options: Options, project: Project) -> int:
    from agentrepl.headless.printing import answer
    from agentrepl.launch.agents import make_agent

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

        from agentrepl.launch import sequels

        prompt, mode = "", opened.agent.mode
        log, told = sequels.follow(log, opened.agent.sequel, project, appearance)
        if opened.agent.switching and opened.agent.switching.has_switched:
            options = evolve(options, model=None)  # /model has the last word
        if not log.about.model:
            log.about = evolve(log.about, model=opened.model.name)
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
    kept = log.about.mode
    may_return = kept in list(Mode) and kept != Mode.BYPASS
    mode = project.mode(options.mode or (kept if may_return else None))
    if kept == Mode.BYPASS and mode is not Mode.BYPASS and not options.mode:
        return mode, [Noticed(f"The mode is {mode}: bypass comes back only with --mode bypass.")]
    return mode, []


def _agent_maker(opened: Opened) -> "MakeAgent":
    from agentrepl.launch.agents import make_agent

    return partial(make_agent, opened)


def _offer_demo(options: Options) -> int:
    if not agrees("\nRun the demo now?", by_default=True):
        return 2
    from agentrepl.launch.demo import demo

    return demo(options.layout)
