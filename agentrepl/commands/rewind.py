"""Going back to an earlier prompt, with the files, the conversation or both."""

from agentrepl.agent.agent import Agent
from agentrepl.agent.resuming import Sequel
from agentrepl.commands.console import Console
from agentrepl.commands.conversations import check_idle, switch
from agentrepl.commands.table import Command, CommandError
from agentrepl.commands.undo import caveats_of, changers, undo
from agentrepl.questions.question import REFUSE
from agentrepl.render.blocks import Text
from agentrepl.transcript.items import Item
from agentrepl.words import plural

_BOTH, _FILES, _CONVERSATION = "b", "f", "c"


def rewind_command(agent: Agent, console: Console) -> Command:
    def run(steps: str) -> None:
        prompts = console.transcript.prompts
        back = {str(number): prompt for number, prompt in enumerate(reversed(prompts), 1)}
        if (prompt := back.get(steps or "1")) is None:
            raise CommandError(
                f"Type /rewind and how many prompts to go back, {len(prompts)} at most."
                if prompts
                else "There is no prompt to go back to."
            )
        console.start(rewind(agent, console, prompt))

    return Command("rewind", "go back to the last prompt, or N prompts back", run)


async def rewind(agent: Agent, console: Console, prompt: Item) -> None:
    """The conversation goes on in a fork, so that what is left behind can still be resumed."""
    check_idle(agent)
    since = console.transcript.items[prompt.index :]
    standing = [row for row in changers(since) if not row.call.is_undone]
    can_fork = agent.log is not None and agent.log.is_stored and agent.can_switch
    offered = {
        _BOTH: "both" * (can_fork and bool(standing)),
        _FILES: "files" * bool(standing),
        _CONVERSATION: "conversation" * can_fork,
    }
    choices = {key: words for key, words in offered.items() if words}
    if not choices:
        raise CommandError("No file has changed since, and this conversation is not stored.")
    files = {change.path for row in standing for change in row.call.facts.changes}
    about = [
        f"files: undo {plural(len(standing), 'call')}, in {plural(len(files), 'file')}"
    ] * bool(standing)
    about += ["conversation: go on from before it; this one stays resumable"] * can_fork
    blocks = [
        Text(prompt.text[:300].strip() + "\n\n", "class:user"),
        Text("\n".join(about), "class:muted"),
    ]
    warnings = [f"undo cannot restore: {caveat}" for caveat in caveats_of(since)]
    choices[REFUSE] = "cancel"
    key = await console.ask("Rewind to This Prompt", blocks, choices, warnings)
    if key in (_BOTH, _FILES) and not await undo(agent, console, since):
        return
    if key in (_BOTH, _CONVERSATION) and agent.log:
        seq = int(prompt.key)
        carried = await agent.undoing.left_behind(seq, {row.call.id for row in changers(since)})
        sequel = Sequel(resumes=agent.log.id, before_seq=seq, carried=carried, draft=prompt.text)
        switch(agent, console, sequel)
    elif key == _FILES:
        console.offer(prompt.text)
