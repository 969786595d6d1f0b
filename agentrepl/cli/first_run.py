"""This module meets a user who has no Anthropic key: it offers what else it finds, or the demo.

Looking sends nothing. A provider is first spoken to once the user has chosen it.
"""

import asyncio
import shlex
from collections.abc import Sequence
from contextlib import suppress

from agentrepl.core.config.loading import user_file
from agentrepl.core.config.settings import Settings
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.streams import ask_line
from agentrepl.model.protocol import ModelError
from agentrepl.model.providers.discovery import sign_of
from agentrepl.model.providers.table import Endpoint, find_endpoint, provider_names
from agentrepl.view.text.clean import reveal

_GET_A_KEY = """No API key was found. Make one at https://platform.claude.com and set it:

    export ANTHROPIC_API_KEY=..."""
_OTHER_PROVIDERS = """For another provider, set its key, such as OPENAI_API_KEY, or start Ollama."""
_DEMO = "Or look around first with `agentrepl demo`, which needs no key."
_MOST_MODELS = 9

Found = list[tuple[Endpoint, str]]  # each with what shows that it is set up


class DemoChosen:
    """Stands for the user's choice of the demo."""


def find_providers(settings: Settings) -> Found:
    """Return the providers besides Claude that are set up, and that have a key if they need one."""
    found = []
    for name in provider_names(settings):
        with suppress(UsageError):  # a malformed variable of a provider that nobody asked for
            endpoint = find_endpoint(name, settings)
            if not endpoint.key_problem and (sign := sign_of(endpoint)):
                found.append((endpoint, sign))
    return found


def no_key_message(found: Found) -> str:
    """Say what to do, where nothing can be asked."""
    flags = [f"    --model {endpoint.name}:MODEL  ({sign})" for endpoint, sign in found]
    others = "\n".join(["Or use what is already here:\n", *flags]) if flags else _OTHER_PROVIDERS
    return "\n\n".join([_GET_A_KEY, others, _DEMO])


def choose_model(found: Found) -> str | DemoChosen | None:
    """Ask on the terminal for a provider and then for its model. Return None if the user quits."""
    print("No Anthropic key was found. For Claude, set ANTHROPIC_API_KEY.\n\nFound here:\n")
    labels = [f"{endpoint.name}: {sign}" for endpoint, sign in found]
    while True:
        _show([*labels, "the demo, which needs no model"])
        numbers = [str(number) for number in range(1, len(found) + 2)]
        answer = ask_line(f"\nUse which? [1-{numbers[-1]}, or Enter to quit]")
        if not answer or answer.lower() in ("q", "n"):
            return None
        if answer == numbers[-1]:
            return DemoChosen()
        if answer in numbers and (name := _ask_for_model(found[int(answer) - 1][0])):
            return name
        print()


def how_to_keep(name: str) -> str:
    """Say how to start with this model from now on."""
    return (
        f"To start with this model next time: agentrepl --model {shlex.quote(name)}, "
        f'or put model = "{name}" at the top of {user_file()}'
    )


def _ask_for_model(endpoint: Endpoint) -> str:
    try:
        models = asyncio.run(_list_models(endpoint))
    except ModelError as error:
        advice = "\nGet one with: ollama pull MODEL" * (endpoint.name == "ollama")
        print(f"\n{reveal(error.cause)}.{advice}")
        model_id = ask_line("A model's name, or Enter to go back:")
        return f"{endpoint.name}:{model_id}" if model_id else ""
    if len(models) == 1:
        return f"{endpoint.name}:{models[0]}"
    shown = models[:_MOST_MODELS]
    print()
    _show(shown)
    if more := len(models) - len(shown):
        print(f"  and {more} more, by name")
    while (answer := ask_line("\nWhich model? [a number or a name; Enter for 1]")) is not None:
        numbered = {str(number): name for number, name in enumerate(shown, 1)}
        exact = numbered.get(answer or "1", answer)
        alike = (name for name in models if answer.lower() in name.lower())
        if model_id := exact if exact in models else next(alike, ""):
            return f"{endpoint.name}:{model_id}"
        print(f"{endpoint.name} lists no such model.")
    return ""


async def _list_models(endpoint: Endpoint) -> list[str]:
    from agentrepl.model.providers.http_provider import HttpProvider

    provider = HttpProvider(endpoint)
    try:
        return list(await provider.list_models())
    finally:
        await provider.aclose()


def _show(labels: Sequence[str]) -> None:
    for number, label in enumerate(labels, 1):
        print(f"  {number}  {reveal(label)}")
