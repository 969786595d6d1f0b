"""What the Chat Completions and Responses APIs refuse. Each `check` raises `Rejected`."""

import json
import re

from tests.support.api_rules import Rejected, require

WINDOW_TOKENS = 400_000
REASONING_MODELS = ("gpt-6.2", "gpt-6.2-mini", "gemini-3-pro", "deepseek-v4", "anthropic/claude")
MODELS = (*REASONING_MODELS, "plain", "deployment")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_COMMON = {"model", "stream", "tools", "tool_choice"}


def count_tokens(body):
    prompt = [body.get(name) for name in ("instructions", "tools", "messages", "input")]
    return len(re.sub(r"base64,[^\"]*", "", json.dumps(prompt, ensure_ascii=False))) // 4


class _Rules:
    def __init__(self):
        self.window_tokens = WINDOW_TOKENS

    def check(self, body):
        try:
            if body["model"] not in MODELS:
                message = f"The model `{body['model']}` does not exist."
                raise Rejected(message, 404, "model_not_found")
            unknown = body.keys() - _COMMON - self.parameters
            require(not unknown, f"Unknown parameter: {unknown}")
            require(body["stream"] is True, "the mock only streams")
            require(body.get("tools") != [], "tools: empty array")
            require("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
            self._check(body)
        except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        if (tokens := count_tokens(body)) > self.window_tokens:
            raise Rejected(
                f"This model's maximum context length is {self.window_tokens} tokens. However, "
                f"your messages resulted in {tokens} tokens.",
                kind="context_length_exceeded",
            )


def _check_effort(body, effort):
    require(body["model"] in REASONING_MODELS, "reasoning is not supported with this model")
    require(effort in _EFFORTS, f"Invalid effort: {effort}")


def _check_function(function):
    require(re.fullmatch(r"[\w-]{1,64}", function["name"], re.ASCII), "Invalid function name")
    schema = function["parameters"]
    require(schema["type"] == "object" and "properties" in schema, "object schema is incomplete")
    require(not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "union at the top")
    _check_arrays(schema)


def _check_arrays(value):
    if isinstance(value, dict):
        require(value.get("type") != "array" or "items" in value, "array schema missing items")
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        _check_arrays(each)


def _check_data_url(url, kinds):
    require(re.match(rf"data:({kinds});base64,[\w+/=]+$", url), "Invalid data URL")


_IMAGES = "image/(png|jpeg|gif|webp)"


class ChatRules(_Rules):
    """`flavour` adds what one server demands: "gemini", "deepseek" or "openrouter"."""

    def __init__(self, flavour=""):
        super().__init__()
        self.flavour = flavour
        self.issued = []  # (model, a piece of private state)
        self.parameters = {"messages", "stream_options", "max_tokens", "max_completion_tokens"} | (
            {"reasoning", "cache_control"} if flavour == "openrouter" else {"reasoning_effort"}
        )

    def _check(self, body):
        if "max_tokens" in body and body["model"] in ("gpt-6.2", "gpt-6.2-mini", "deployment"):
            raise Rejected(
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
                kind="unsupported_parameter",
            )
        if effort := body.get("reasoning_effort") or body.get("reasoning", {}).get("effort"):
            _check_effort(body, effort)
        for tool in body.get("tools", ()):
            require(tool.keys() == {"type", "function"}, "a tool must be a function")
            _check_function(tool["function"])
            is_refused = self.flavour == "gemini" and "additionalProperties" in json.dumps(tool)
            require(not is_refused, 'Unknown name "additionalProperties"')
        unanswered, seen = [], set()
        for position, message in enumerate(body["messages"]):
            role = message["role"]
            if role == "tool":
                require(message.keys() == {"role", "tool_call_id", "content"}, "unknown field")
                require(message["tool_call_id"] in unanswered, "a result must follow its call")
                require(isinstance(message["content"], str), "a result must be text")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, f"calls without a result: {unanswered}")
            if role == "assistant":
                unanswered = self._check_assistant(message, body["model"])
                require(not seen & set(unanswered), "a call's id is used twice")
                seen.update(unanswered)
            else:
                require(role == "user" or (role, position) == ("system", 0), "a misplaced role")
                self._check_content(message["content"])
        require(not unanswered, f"calls without a result: {unanswered}")
        require(body["messages"][-1]["role"] in ("user", "tool"), "the user must speak last")

    def _check_content(self, content):
        require(content, "a message must not be empty")
        for part in () if isinstance(content, str) else content:
            require(part["type"] == "text" or self.flavour != "deepseek", "expected `text`")
            if part["type"] == "image_url":
                _check_data_url(part["image_url"]["url"], _IMAGES)
            elif part["type"] == "file" and self.flavour == "openrouter":
                _check_data_url(part["file"]["file_data"], "application/pdf")
            else:
                require(part["type"] == "text" and part["text"], f"Invalid part: {part['type']}")

    def _check_assistant(self, message, model):
        calls = message.get("tool_calls", [])
        require(isinstance(message["content"], str), "content must be a string")
        require(message["content"] or calls, "an assistant message must not be empty")
        require(message.get("tool_calls") != [], "tool_calls: empty array")
        for name in message.keys() - {"role", "content", "tool_calls"}:
            is_blank = (self.flavour, name, message[name]) == ("deepseek", "reasoning_content", "")
            require(is_blank or (model, {name: message[name]}) in self.issued, f"foreign {name}")
        is_missing = self.flavour == "deepseek" and "reasoning_content" not in message
        require(not is_missing, "reasoning_content must be passed back")
        for call in calls:
            require(0 < len(call["id"]) <= 40, "a call's id is too long")
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
            require(self.flavour == "gemini" or "extra_content" not in call, "unknown field")
        if calls and self.flavour == "gemini":
            signature = calls[0]["extra_content"]["google"]["thought_signature"]
            is_skipped = signature == "skip_thought_signature_validator"
            require(is_skipped or (model, signature) in self.issued, "Corrupted thought signature")
        return [call["id"] for call in calls]


class ResponsesRules(_Rules):
    parameters = frozenset(
        {"input", "instructions", "store", "include", "reasoning"}
        | {"max_output_tokens", "prompt_cache_key"}
    )

    def __init__(self):
        super().__init__()
        self.issued = {}  # by id: (model, item, the id before it, the id after it)

    def issue(self, model, items):
        ids = [None, *(item["id"] for item in items), None]
        for before, item, after in zip(ids, items, ids[2:], strict=False):
            self.issued[item["id"]] = model, item, before, after

    def _check(self, body):
        require(body["store"] is False, "the mock stores nothing")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        if "reasoning" in body or "include" in body:
            _check_effort(body, body.get("reasoning", {}).get("effort", "medium"))
        for tool in body.get("tools", ()):
            require(tool["type"] == "function", "a tool must be a function")
            require(tool["strict"] is False, "a strict schema must require every property")
            _check_function(tool)
        items, calls, answered = body["input"], [], []
        ids = [None, *(item.get("id") for item in items), None]
        for before, item, after in zip(ids, items, ids[2:], strict=False):
            if "id" in item:
                self._check_own(body["model"], item, before, after)
            elif item["type"] == "message":
                _check_message(item)
            elif item["type"] == "function_call_output":
                require(item["call_id"] in calls, "No tool call found for function call output")
                _check_parts(item["output"])
                answered.append(item["call_id"])
            else:
                require(item["type"] == "function_call", f"Invalid item: {item['type']}")
            if item["type"] == "function_call":
                require(0 < len(item["call_id"]) <= 64, "call_id is too long")
                require(item["call_id"] not in calls, "a call_id is used twice")
                calls.append(item["call_id"])
        require(sorted(calls) == sorted(answered), "No tool output found for function call")

    def _check_own(self, model, item, before, after):
        require(item["id"] in self.issued, f"Item with id '{item['id']}' not found")
        maker, issued, was_before, was_after = self.issued[item["id"]]
        require(maker == model, "an item is another model's")
        if item["type"] == "reasoning":
            require(item.get("encrypted_content"), "Items are not persisted when store is false")
            require(item == issued, "The encrypted content could not be verified")
            require(after and after == was_after, "reasoning lacks its required following item")
        elif was_before and was_before.startswith("rs_"):
            require(before == was_before, "an item lacks its required reasoning item")
        require(item.get("phase") == issued.get("phase"), "a message has lost its phase")


def _check_message(item):
    require(item["role"] in ("user", "assistant") and item["content"], "Invalid message")
    require(item["role"] == "user" or isinstance(item["content"], str), "expected output_text")
    _check_parts(item["content"])


def _check_parts(content):
    for part in () if isinstance(content, str) else content:
        if part["type"] == "input_image":
            _check_data_url(part["image_url"], _IMAGES)
        elif part["type"] == "input_file":
            require(part["filename"], "a file needs a name")
            _check_data_url(part["file_data"], "application/pdf")
        else:
            require(part["type"] == "input_text" and part["text"], f"Invalid part: {part['type']}")
