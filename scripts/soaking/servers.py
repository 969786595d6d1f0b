"""A mock of each of the three APIs, all answered by the one model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from agentrepl.model.names import DEFAULT_MODEL
from tests.support.mock_api import HttpError, MockApi, Reply
from tests.support.mock_openai import MockChat, MockResponses

MODELS = {"messages": DEFAULT_MODEL, "responses": "responses:gpt-6.2", "chat": "chat:gpt-6.2"}
WINDOW_TOKENS = 30_000

Body = dict[str, Any]


@contextmanager
def serving(answer: Callable[[str, Body], Reply | HttpError]) -> Iterator[dict[str, MockApi]]:
    """`answer` gets the API's name and the request in the Messages API's shape, one at a time."""
    lock = threading.Lock()

    def answering(api: str) -> Callable[[Body], Reply | HttpError]:
        def take(body: Body) -> Reply | HttpError:
            with lock:
                return answer(api, body if api == "messages" else _as_messages(body))

        return take

    mocks = {
        "messages": MockApi(keeps_requests=False),
        "responses": MockResponses(key=None, keeps_requests=False),
        "chat": MockChat(key=None, keeps_requests=False),
    }
    with ExitStack() as running:
        for api, mock in mocks.items():
            running.enter_context(mock).otherwise(answering(api))
            running.callback(mock.rejections.clear)  # a visit has reported any
        yield mocks


def settings(mocks: dict[str, MockApi]) -> str:
    return f"[api]\ncontext_window = {WINDOW_TOKENS}\n" + "".join(
        f'[providers.{api}]\napi = "{api}"\nbase_url = "{mocks[api].url}/v1"\n'
        f"context_window = {WINDOW_TOKENS}\n"
        for api in ("responses", "chat")
    )


def _as_messages(body: Body) -> Body:
    """Keep what the soak looks at in a request to either of OpenAI's APIs: the words and ids."""
    system, messages = [{"text": body.get("instructions", "")}], []
    for item in body.get("messages") or body["input"]:
        if answered := item.get("tool_call_id") or ("output" in item and item["call_id"]):
            result = {"tool_use_id": answered, "content": item.get("content") or item.get("output")}
            role, blocks = "user", [{"type": "tool_result", **result}]
        else:
            role, content = item.get("role", "assistant"), item.get("content") or ""
            texts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
            calls = [each["id"] for each in item.get("tool_calls", ())]
            calls += [item["call_id"]] if "call_id" in item else []
            blocks = [{"type": "text", "text": text} for text in texts]
            blocks += ({"type": "tool_use", "id": call} for call in calls)
        if role == "system":
            system += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return {"system": system, "messages": messages}
