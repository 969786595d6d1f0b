"""Hold a short real conversation, a tool call included, and say whether each step worked.

--model takes any provider, with the key, the address and your own settings that agentrepl would
use. The model can only read, in a scratch folder. It takes about three small requests, which the
server may bill.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

from attrs import evolve

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.core import events
from agentrepl.core.calls import Status
from agentrepl.core.config.loading import load
from agentrepl.core.config.settings import ProviderSettings, Settings
from agentrepl.core.decision import Mode
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.text import clean
from agentrepl.model.provider import RemoteModel
from agentrepl.model.providers.registry import make_model
from agentrepl.model.providers.table import provider_names
from agentrepl.tools.registry import BUILT_IN_TOOLS

FILE_NAME, FILE_TEXT = "a.py", 'CITY = "Lisbon"\n'
ASK_FOR_A_CALL = f"Read {FILE_NAME} with your tool, and tell me the value of CITY."
FOLLOW_UP = "Which country is that city in? One word."


def show(event: events.Event) -> None:
    lines = []
    match event:
        case events.PromptSent():
            lines.append(f"> {event.text}")
        case events.ResponseFinished():
            lines += [f"  {event.text}"] if event.text.strip() else []
            lines += [f"  call {call.name} {json.dumps(call.arguments)}" for call in event.calls]
            usage = event.usage
            cost = "" if event.cost_usd is None else f", ${event.cost_usd:.4f}"
            lines.append(
                f"  [{event.model}: {event.stop_reason}, {usage.prompt_tokens} tokens in "
                f"({usage.cache_read_tokens} cached), {usage.output_tokens} out{cost}]"
            )
        case events.CallFinished():
            lines.append(f"  {event.result.status}: {event.result.text.strip()}")
        case events.RetryScheduled():
            lines.append(f"  {event.reason}. Attempt {event.attempt} of {event.max_attempts}.")
        case events.Noticed(text=text) | events.TurnEnded(error=text) if text:
            lines.append(f"  {text}")
    for line in lines:
        print(clean(line), flush=True)


async def converse(model: RemoteModel, folder: Path, first_prompt: str) -> list[events.Event]:
    heard: list[events.Event] = []

    def on_event(event: events.Event) -> None:
        heard.append(event)
        show(event)

    spec = AgentSpec(
        model=model,
        workspace=Workspace(folder),
        tools=[spec for spec in BUILT_IN_TOOLS if spec.name == "read"],
        mode=Mode.ASK,
        system="Be brief.",
    )
    async with LocalSession(spec, None, on_event) as agent:
        for prompt in (first_prompt, FOLLOW_UP):
            agent.submit(prompt)
            await agent.wait()
            if events.Outcome.FAILED in outcomes(heard):
                break
    return heard


def outcomes(heard: list[events.Event]) -> list[events.Outcome]:
    return [event.outcome for event in heard if isinstance(event, events.TurnEnded)]


def judge(heard: list[events.Event]) -> dict[str, bool]:
    responses = [event for event in heard if isinstance(event, events.ResponseFinished)]
    reads = [
        event
        for event in heard
        if isinstance(event, events.CallFinished) and event.result.status is Status.SUCCEEDED
    ]
    return {
        "text was streamed": any(isinstance(event, events.TextDelta) for event in heard),
        "tokens were counted": any(response.usage.output_tokens for response in responses),
        "the model called a tool, and it ran": bool(reads),
        "the server took the result": bool(reads) and responses[-1].seq > reads[0].seq,
        "both turns finished": outcomes(heard) == [events.Outcome.DONE] * 2,
    }


def limited(settings: Settings, max_tokens: int) -> Settings:
    """Return the settings with every provider's output held to `max_tokens`."""
    providers = {
        name: evolve(settings.providers.get(name, ProviderSettings()), max_output_tokens=max_tokens)
        for name in provider_names(settings)
    }
    api = evolve(settings.api, max_output_tokens=max_tokens)
    return evolve(settings, api=api, providers=providers)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/smoke", description=__doc__)
    parser.add_argument("--model", help="a Claude model's id, or PROVIDER:MODEL")
    parser.add_argument("--max-tokens", type=int, default=4096, help="lower it for a slow server")
    parser.add_argument(
        "--prompt",
        default=ASK_FOR_A_CALL,
        help=f"other words that get {FILE_NAME} read, for a model too small to follow the usual",
    )
    options = parser.parse_args()
    try:
        model = make_model(limited(load(None).settings, options.max_tokens), options.model)
    except UsageError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, FILE_NAME).write_text(FILE_TEXT)
        checks = judge(asyncio.run(converse(model, Path(folder), options.prompt)))
    print()
    for name, has_passed in checks.items():
        print("ok    " if has_passed else "FAILED", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
