"""What the Messages API refuses. The mock answers with an error wherever `check` raises."""

import base64
import hashlib
import itertools
import json
import re
import struct

THINKING = ("thinking", "redacted_thinking")
MAX_BODY_BYTES = 32 * 1024 * 1024
MODELS = {  # the context window, and the most output
    "claude-opus-5-6": (1_000_000, 128_000),
    "claude-opus-5-5": (1_000_000, 128_000),
    "claude-sonnet-5-6": (1_000_000, 128_000),
    "claude-sonnet-5-5": (1_000_000, 128_000),
    "claude-fable-5-2": (1_000_000, 128_000),
    "claude-haiku-5-5": (1_000_000, 128_000),
    "claude-haiku-4-5": (200_000, 64_000),
    "claude-haiku-4-5-20251001": (200_000, 64_000),
}


class Rejected(Exception):
    def __init__(self, message, status=400, kind="invalid_request_error"):
        super().__init__(message)
        self.status, self.kind = status, kind


def require(condition, message):
    if not condition:
        raise Rejected(message)


def parse(raw):
    if len(raw) > MAX_BODY_BYTES:
        raise Rejected("the request is too large", 413, "request_too_large")
    try:
        body = json.loads(raw.decode())
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise Rejected(f"the body is not valid JSON: {error}") from error
    require(isinstance(body, dict), "the body is not a JSON object")
    return body


def turns(body):
    """(role, blocks), with neighbours of one role merged as the API merges them."""
    return [
        (role, [block for message in group for block in _blocks(message["content"])])
        for role, group in itertools.groupby(body["messages"], lambda message: message["role"])
    ]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of_type(blocks, *types):
    return [block for block in blocks if block["type"] in types]


def _all_blocks(body):
    for _, blocks in turns(body):
        for block in blocks:
            yield block
            if block["type"] == "tool_result" and isinstance(block.get("content"), list):
                yield from block["content"]


def count_tokens(body):
    media = _of_type(_all_blocks(body), "image", "document")
    encoded = sum(len(block["source"].get("data", "")) for block in media)
    prompt = [body.get("system"), body.get("tools"), body["messages"]]
    return (len(json.dumps(prompt, ensure_ascii=False)) - encoded) // 4


class Rules:
    """Remembers what was issued: thinking signatures, and responses that paused."""

    def __init__(self):
        self._issued = {}  # signature: (prefix, thinking, the signature before it)
        self._paused = set()

    def check(self, body):
        try:
            _check_parameters(body)
            self._check_roles(body)
            _check_content(body)
            _check_pairs(turns(body))
            _check_tools(body.get("tools", []))
            self._check_thinking(body)
            _check_server_calls(turns(body))
            _check_cache_marks(body)
            _check_media(body)
        except (KeyError, TypeError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        tokens, window = count_tokens(body), MODELS[body["model"]][0]
        require(tokens <= window, f"prompt is too long: {tokens} tokens > {window} maximum")

    def signer(self, body):
        """Signs, in order, the thinking of the response to this request."""
        prefix, previous = _prefix_of_response(body), None
        for block in _of_type(_all_blocks(body), *THINKING):
            previous = _signature(block)

        def sign(thinking):
            nonlocal previous
            signature = f"sig_{len(self._issued) + 1}_{prefix[:12]}"
            self._issued[signature] = (prefix, thinking, previous)
            previous = signature
            return signature

        return sign

    def note_pause(self, body):
        self._paused.add(_prefix_of_response(body))

    def _check_roles(self, body):
        roles = [message["role"] for message in body["messages"]]
        require(set(roles) <= {"user", "assistant"}, "a role must be user or assistant")
        require(roles[0] == "user", "the first message must be the user's")
        require(
            roles[-1] == "user" or _prefix_of_response(body) in self._paused,
            "the last message must be the user's: prefill is not supported",
        )

    def _check_thinking(self, body):
        previous = None
        for prefix, (_, blocks) in zip(_prefixes(body), turns(body), strict=False):
            for block in _of_type(blocks, *THINKING):
                issued = self._issued.get(_signature(block))
                require(issued, "invalid signature in thinking block")
                require(issued[1] == block.get("thinking"), "a thinking block was modified")
                require(
                    issued[0] == prefix, "a thinking block is bound to a different conversation"
                )
                require(previous in (None, issued[2]), "a thinking block is missing between two")
                previous = _signature(block)
        for message in body["messages"]:
            last = _blocks(message["content"])[-1]
            require(last["type"] not in THINKING, "a message cannot end with thinking")


def _signature(block):
    return block.get("signature") or block.get("data")


def _prefixes(body):
    """A digest of all that comes before each turn, and then of the whole."""
    digest = hashlib.sha256()

    def add(role, blocks):
        for block in blocks:
            if block.get("type") not in THINKING:
                unmarked = {key: value for key, value in block.items() if key != "cache_control"}
                digest.update(json.dumps([role, unmarked], sort_keys=True).encode())

    add("tools", body.get("tools", []))
    add("system", _blocks(body.get("system", [])))
    for role, blocks in turns(body):
        yield digest.hexdigest()
        add(role, blocks)
    yield digest.hexdigest()


def _prefix_of_response(body):
    """After a pause, the response carries on the assistant's last turn."""
    return list(_prefixes(body))[-1 if body["messages"][-1]["role"] == "user" else -2]


def _check_parameters(body):
    for name in ("model", "max_tokens", "messages"):
        require(body.get(name), f"{name}: field required")
    model = body["model"]
    if model not in MODELS:
        raise Rejected(f"model: {model}", 404, "not_found_error")
    require(0 < body["max_tokens"] <= MODELS[model][1], "max_tokens: over the model's limit")
    for name in ("temperature", "top_p", "top_k"):
        require(name not in body, f"{name}: not supported")
    thinking = body.get("thinking", {})
    if model.startswith("claude-haiku-4-5"):
        require(thinking.get("type") != "adaptive", "adaptive thinking: not supported")
        require("effort" not in body.get("output_config", {}), "effort: not supported")
    else:
        require(thinking.get("type") != "disabled", "thinking disabled: not supported")
        require("budget_tokens" not in thinking, "budget_tokens: not supported")
        choice = body.get("tool_choice", {}).get("type")
        require(choice not in ("any", "tool"), "a forced tool_choice: not supported")


def _check_content(body):
    for message in body["messages"]:
        require(message["content"], "a message must not be empty")
    for block in _of_type([*_blocks(body.get("system", [])), *_all_blocks(body)], "text"):
        require(block["text"].strip(), "a text block must not be blank")
    for role, blocks in turns(body):
        if role == "assistant":
            require(not _of_type(blocks, "document"), "a document cannot be the assistant's")
        else:
            cited = any(block.get("citations") for block in _of_type(blocks, "text"))
            require(not cited, "citations cannot be in the user's text")


def _check_pairs(merged):
    seen, expected = set(), []
    for role, blocks in [*merged, ("user", [])]:
        results = _of_type(blocks, "tool_result")
        answered = [result["tool_use_id"] for result in results]
        require(set(answered) <= set(expected), "a tool_result answers no call just before it")
        require(sorted(answered) == sorted(expected), "each tool_use needs exactly one tool_result")
        require(blocks[: len(results)] == results, "a tool_result must come before other blocks")
        for result in results:
            if result.get("is_error"):
                require(result.get("content"), "an error result must not be empty")
                content = _blocks(result["content"])
                require(_of_type(content, "text") == content, "an error result must be text only")
        for call in _of_type(blocks, "tool_use", "server_tool_use"):
            require(role == "assistant", "a call must be the assistant's")
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"]), "a call id has bad characters")
            require(call["id"] not in seen, "call ids must be unique")
            require(isinstance(call["input"], dict), "input must be an object")
            seen.add(call["id"])
        expected = [call["id"] for call in _of_type(blocks, "tool_use")]


def _check_tools(tools):
    require(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")
    for tool in tools:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), "a tool name is not valid")
        if tool.get("type", "custom") == "custom":
            schema = tool["input_schema"]
            require(schema.get("type") == "object", "input_schema must have type object")
            combined = {"oneOf", "anyOf", "allOf"} & set(schema)
            require(not combined, "input_schema cannot combine schemas at the top")
        else:
            require("eager_input_streaming" not in tool, "a server tool has an unknown field")


def _check_server_calls(merged):
    waiting = set()
    for role, blocks in merged:
        if role == "user" and waiting:
            only_results = _of_type(blocks, "tool_result") == blocks
            require(only_results, "while a server call is open, the user sends only results")
        for block in blocks:
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                require(block["tool_use_id"] in waiting, "a server result must follow its call")
                waiting.remove(block["tool_use_id"])


def _check_cache_marks(body):
    places = [body, *body.get("tools", []), *_blocks(body.get("system", [])), *_all_blocks(body)]
    marked = [place for place in places if place.get("cache_control")]
    require(len(marked) <= 4, "at most 4 cache marks")
    require(all(place.get("type") not in THINKING for place in marked), "a cache mark on thinking")


def _check_media(body):
    most = 100 if MODELS[body["model"]][0] <= 200_000 else 600
    images = [block["source"] for block in _of_type(_all_blocks(body), "image")]
    require(len(images) <= most, "too many images")
    for image in images:
        require(len(image["data"]) <= 10 * 1024 * 1024, "an image is over 10 MB")
        media_type, size = _measure(base64.b64decode(image["data"]))
        require(media_type == image["media_type"], "an image does not match its media type")
        require(max(size) <= (2000 if len(images) > 20 else 8000), "an image has too many pixels")
    pages = 0
    for block in _of_type(_all_blocks(body), "document"):
        if block["source"].get("media_type") == "application/pdf":
            data = base64.b64decode(block["source"]["data"])
            require(b"/Encrypt" not in data, "a PDF is encrypted")
            pages += len(re.findall(rb"/Type\s*/Page\b", data))
    require(pages <= most, "too many pages")


def _measure(data):
    """An image's media type and size, from its header."""
    if data.startswith(b"\x89PNG"):
        return "image/png", struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return "image/gif", struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        at = 2
        while data[at + 1] not in (0xC0, 0xC1, 0xC2):
            at += 2 + int.from_bytes(data[at + 2 : at + 4])
        return "image/jpeg", struct.unpack_from(">HH", data, at + 5)
    if data[8:16] == b"WEBPVP8 ":
        return "image/webp", [side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)]
    if data[8:15] == b"WEBPVP8":
        start, bits = (21, 14) if data[15:16] == b"L" else (24, 24)
        sides = int.from_bytes(data[start : start + 6], "little")
        return "image/webp", [(sides >> shift) % (1 << bits) + 1 for shift in (0, bits)]
    return None, (0, 0)
