"""`/model` and `/effort`: choosing the model, and how hard it thinks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from agentrepl.core.capabilities import ModelCapability, ModelOption
from agentrepl.core.humanize import plural
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error, check_idle
from agentrepl.ui.questions.question import REFUSE
from agentrepl.view.text.blocks import Styled, Text

_PAGE = 9  # each choice has a digit for its key
_NAME_COLUMNS = 36  # a longer name pushes only its own line along
_MORE = "m"
DEFAULT_EFFORT = "default"


def model_commands(session: Session, console: Console) -> list[Command]:
    if (models := session.models) is None:
        return []

    def model(name: str) -> None:
        console.start(_choose_model(session, models, console, name))

    def effort(level: str) -> None:
        console.start(_choose_effort(session, models, console, level.lower()))

    return [
        Command("model", "choose the model, or name it", model),
        Command("effort", "choose how hard the model thinks", effort),
    ]


async def _choose_model(
    session: Session, models: ModelCapability, console: Console, wanted: str
) -> None:
    check_idle(session)
    options, warnings = await models.list_models()
    if wanted:
        may_be_unlisted = bool(warnings) or models.names_provider(wanted)
        name = _named(wanted, [option.name for option in options], may_be_unlisted)
    else:
        name = await _pick_model(console, session.info.model, options, warnings)
    if name:
        check_idle(session)
        with as_command_error(UsageError):
            models.set_model(name)


async def _pick_model(
    console: Console, now: str, options: Sequence[ModelOption], warnings: Sequence[str]
) -> str:
    """Offer the models, and first the providers if the models of several would not fit a page."""
    if not options:
        raise CommandError(" ".join([*warnings, "Name a model: /model PROVIDER:MODEL"]))
    counts = Counter(option.provider for option in options)
    if len(counts) > 1 and len(options) > _PAGE:
        labels = _columns({name: plural(count, "model") for name, count in counts.items()})
        if not (provider := await _pick(console, "Provider", now, labels, warnings)):
            return ""
        options, warnings = [option for option in options if option.provider == provider], ()
    labels = _columns({option.name: about_model(option) for option in options})
    return await _pick(console, "Model", now, labels, warnings)


def _columns(about: Mapping[str, str]) -> dict[str, str]:
    width = min(max(map(len, about)), _NAME_COLUMNS)
    return {name: f"{name:{width}}  {text}".rstrip() for name, text in about.items()}


def _named(wanted: str, names: Sequence[str], may_be_unlisted: bool) -> str:
    """Return a model's full name. Part of one is enough, and takes the newest that has it."""
    if wanted in names:
        return wanted
    if found := next((name for name in names if wanted.lower() in name.lower()), None):
        return found
    if not may_be_unlisted:
        raise CommandError(f"The server lists no model called {wanted}. /model shows them.")
    return wanted


def about_model(info: ModelOption) -> str:
    tokens, prices = info.context_window, info.usd_per_million
    window = tokens and (f"{tokens / 1e6:g}M" if tokens >= 1e6 else f"{tokens // 1000}k")
    price = f"${prices[0]:.2f} in, ${prices[1]:.2f} out" if prices else ""
    return ", ".join(filter(None, [f"{window} tokens" if window else "", price]))


async def _choose_effort(
    session: Session, models: ModelCapability, console: Console, level: str
) -> None:
    if not models.efforts:
        raise CommandError(f"{session.info.model} has no effort to set. /model changes the model.")
    levels = [*models.efforts, DEFAULT_EFFORT]
    now = models.effort if models.effort and models.effort in levels else DEFAULT_EFFORT
    level = level or await _pick(console, "Effort", now, {each: each for each in levels})
    if not level:
        return
    if level not in levels:
        raise CommandError(f"The effort is one of {', '.join(levels)}.")
    models.set_effort(None if level == DEFAULT_EFFORT else level)
    console.flash(f"Effort: {level}")


async def _pick(
    console: Console, title: str, now: str, labels: Mapping[str, str], warnings: Sequence[str] = ()
) -> str:
    """Offer the labels a page at a time, and return the chosen one's name, or "" for none."""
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
