"""Choosing the model and its effort."""

from collections.abc import Mapping, Sequence

from agentrepl.agent.session import LocalSession, ModelSelector
from agentrepl.model.catalog import KNOWN, ModelInfo, describe
from agentrepl.model.protocol import ModelError
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.ui.questions.question import REFUSE
from agentrepl.view.text.blocks import Styled, Text

_PAGE = 9  # each choice has a digit for its key
_MORE = "m"
_DEFAULT = "default"


def model_commands(agent: LocalSession, console: Console) -> list[Command]:
    if (switching := agent.switching) is None:
        return []

    def model(name: str) -> None:
        console.start(_choose_model(agent, switching, console, name))

    def effort(level: str) -> None:
        console.start(_choose_effort(switching, console, level.lower()))

    return [
        Command("model", "choose the model, or name it", model),
        Command("effort", "choose how hard the model thinks", effort),
    ]


async def _choose_model(
    agent: LocalSession, switching: ModelSelector, console: Console, wanted: str
) -> None:
    _check_idle(agent)
    warnings = []
    try:
        models = await switching.model.list_models()
    except ModelError as error:
        models, warnings = dict(KNOWN), [f"{error.cause}, so this is the built-in list."]
    if wanted:
        name = _named(wanted, models, is_complete=not warnings)
    else:
        width, now = max(map(len, models)), switching.model.name
        labels = {name: f"{name:{width}}  {_about(info)}" for name, info in models.items()}
        name = await _pick(console, "Model", now, labels, warnings)
    if name:
        _check_idle(agent)
        switching.set_model(name, models.get(name) or describe(name))


def _check_idle(agent: LocalSession) -> None:
    if agent.busy:
        raise CommandError("Wait for the turn to end, or interrupt it, to change the model.")


def _named(wanted: str, models: Mapping[str, ModelInfo], *, is_complete: bool) -> str:
    """Part of a name is enough, and takes the newest that has it."""
    if wanted in models:
        return wanted
    if found := next((name for name in models if wanted.lower() in name.lower()), None):
        return found
    if is_complete:
        raise CommandError(f"The server lists no model called {wanted}. /model shows them.")
    return wanted


def _about(info: ModelInfo) -> str:
    tokens, prices = info.context_window, info.prices
    window = tokens and (f"{tokens / 1e6:g}M" if tokens >= 1e6 else f"{tokens // 1000}k")
    price = f"${prices.input:.2f} in, ${prices.output:.2f} out" if prices else ""
    return ", ".join(filter(None, [f"{window} tokens" if window else "", price]))


async def _choose_effort(switching: ModelSelector, console: Console, level: str) -> None:
    model = switching.model
    if not model.info.efforts:
        raise CommandError(f"{model.name} has no effort to set. /model changes the model.")
    levels = [*model.info.efforts, _DEFAULT]
    now = model.effort if model.effort and model.effort in levels else _DEFAULT
    level = level or await _pick(console, "Effort", now, {each: each for each in levels})
    if not level:
        return
    if level not in levels:
        raise CommandError(f"The effort is one of {', '.join(levels)}.")
    switching.set_effort(None if level == _DEFAULT else level)
    console.say(f"Effort: {level}")


async def _pick(
    console: Console, title: str, now: str, labels: Mapping[str, str], warnings: Sequence[str] = ()
) -> str:
    """The name of the label that was chosen, or nothing."""
    names, start = list(labels), 0
    while True:
        page = {str(key): name for key, name in enumerate(names[start : start + _PAGE], 1)}
        lines = [[("class:key", key), ("", f"  {labels[name]}")] for key, name in page.items()]
        more = {_MORE: "more"} if len(names) > _PAGE else {}
        choices = {**dict.fromkeys(page, ""), **more, REFUSE: "cancel"}
        key = await console.ask(title, [Text(f"Now: {now}\n\n"), Styled(lines)], choices, warnings)
        if key != _MORE:
            return page.get(key or "", "")
        start = start + _PAGE if names[start + _PAGE :] else 0
