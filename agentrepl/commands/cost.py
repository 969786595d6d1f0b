"""`/cost`: tokens by kind, and money by what it was spent on."""

from collections import Counter, defaultdict

from agentrepl.agent.agent import Agent
from agentrepl.agent.spending import Charge
from agentrepl.commands.console import Console
from agentrepl.commands.figures import table
from agentrepl.commands.table import Command, CommandError
from agentrepl.events import ResponseFinished
from agentrepl.render.blocks import Block, Text
from agentrepl.words import plural


def cost_command(agent: Agent, console: Console) -> Command:
    return Command("cost", "tokens and money spent so far", lambda _: _cost(agent, console))


def _cost(agent: Agent, console: Console) -> None:
    by_purpose: defaultdict[str, list[Charge]] = defaultdict(list)
    for purpose, charge in agent.spending.charges():
        by_purpose[purpose].append(charge)
    every = [charge for charges in by_purpose.values() for charge in charges]
    if not every:
        raise CommandError("Nothing has been spent yet.")
    rows = [
        [name, f"{len(charges):,}", _money(charges)]
        for name, charges in [*by_purpose.items(), ("all", every)]
    ]
    tokens = Counter[str]()
    for charge in every:
        charge.usage.add_to(tokens)
    kinds = [[kind, f"{count:,}"] for kind, count in tokens.items()]
    blocks: list[Block] = [table(["spent on", "requests", "cost"], rows)]
    blocks.append(table(["tokens", ""], kinds))
    if searches := sum(charge.usage.web_searches for charge in every):
        blocks.append(Text(f"\nWeb searches: {searches:,}"))
    if unpriced := _unpriced(every):
        models = {each.model for each in unpriced if isinstance(each, ResponseFinished)}
        names = ", ".join(sorted(filter(None, models))) or "the model"
        left_out = f"so the cost leaves out {plural(len(unpriced), 'request')}"
        blocks.append(Text(f"\nThe prices of {names} are not known, {left_out}.", "class:warning"))
    else:
        blocks.append(Text("\nAt list prices. Your bill may differ.", "class:muted"))
    console.show("Cost", blocks)


def _unpriced(charges: list[Charge]) -> list[Charge]:
    return [each for each in charges if each.cost_usd is None and each.usage.prompt_tokens]


def _money(charges: list[Charge]) -> str:
    known = [charge.cost_usd for charge in charges if charge.cost_usd is not None]
    return f"${sum(known):,.4f}{'+' * bool(_unpriced(charges))}" if known else "unknown"
