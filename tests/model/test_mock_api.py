"""The mock is only worth as much as what it refuses."""

import base64
import http.client
import json
import struct

import pytest

from tests.support.mock_api import KEY, Reply, Thinking


def post(api, body):
    connection = http.client.HTTPConnection(api.url.removeprefix("http://"))
    raw = body if isinstance(body, bytes) else json.dumps(body)
    connection.request("POST", "/v1/messages", raw, {"authorization": f"Bearer {KEY}"})
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    api.rejections.clear()
    return answer


def request(*contents, **fields):
    roles = ["user", "assistant"] * len(contents)
    messages = [
        {"role": role, "content": each} for role, each in zip(roles, contents, strict=False)
    ]
    return {"model": "claude-opus-5-6", "max_tokens": 9, "messages": messages, **fields}


def text(words="hi", **fields):
    return {"type": "text", "text": words, **fields}


def use(call_id="a", **fields):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": {}, **fields}


def result(call_id="a", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "ok", **fields}


def offer(name="read", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


def media(kind, media_type, data):
    encoded = base64.b64encode(data).decode()
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": encoded}}


def png(width=1, media_type="image/png", padding=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, 1)
    return media("image", media_type, header + bytes(padding))


def pdf(body=b"/Type /Page "):
    return media("document", "application/pdf", b"%PDF-1.7 " + body)


HAIKU = "claude-haiku-4-5"
MARK = {"type": "ephemeral"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
FORGED = {"type": "thinking", "thinking": "hm", "signature": "forged"}
WIDE_JPEG = b"\xff\xd8\xff\xe0\0\2\xff\xc0\0\x11\x08" + struct.pack(">HH", 1, 9000)
WIDE_WEBP = b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + (8999).to_bytes(6, "little")

REFUSED = [
    ("model: field required", request("hi", model=None)),
    ("max_tokens: field required", request("hi", max_tokens=None)),
    ("messages: field required", request()),
    ("over the model's limit", request("hi", model=HAIKU, max_tokens=64_001)),
    ("temperature", request("hi", temperature=0)),
    ("top_p", request("hi", top_p=1)),
    ("top_k", request("hi", top_k=1)),
    ("thinking disabled", request("hi", thinking={"type": "disabled"})),
    ("budget_tokens", request("hi", thinking={"type": "enabled", "budget_tokens": 2000})),
    ("forced tool_choice", request("hi", tool_choice={"type": "any"})),
    ("adaptive thinking", request("hi", model=HAIKU, thinking={"type": "adaptive"})),
    ("effort", request("hi", model=HAIKU, output_config={"effort": "high"})),
    ("not valid JSON", request("\ud83d")),
    ("not valid JSON", request("hi", [use(input={"n": float("nan")})], [result()])),
    ("last message", request("hi", "prefill")),
    ("first message", request(messages=request("a", "b", "c")["messages"][1:])),
    ("must not be empty", request("hi", [], "hi")),
    ("must not be blank", request([text(" \n")])),
    ("exactly one tool_result", request("hi", [use()], "hi")),
    ("exactly one tool_result", request("hi", [use()], [result(), result()])),
    ("before other blocks", request("hi", [use()], [text(), result()])),
    ("answers no call", request("hi", "hi", [result()])),
    ("error result must not be empty", request("hi", [use()], [result(is_error=True, content="")])),
    ("text only", request("hi", [use()], [result(is_error=True, content=[png()])])),
    ("ids must be unique", request("hi", [use()], [result()], [use()], [result()])),
    ("bad characters", request("hi", [use("a:1")], [result("a:1")])),
    ("must be an object", request("hi", [use(input="{}")], [result()])),
    ("names must be unique", request("hi", tools=[offer(), offer()])),
    ("name is not valid", request("hi", tools=[offer("a.b")])),
    ("type object", request("hi", tools=[offer(type="array")])),
    ("cannot combine", request("hi", tools=[offer(anyOf=[])])),
    ("invalid signature", request("hi", [FORGED, text()], "hi")),
    ("must follow its call", request("hi", [FOUND], "hi")),
    ("answers no call", request("hi", [SEARCH], [result("s")])),
    ("only results", request("hi", [SEARCH], "hi")),
    ("at most 4 cache marks", request([text(cache_control=MARK)] * 4, cache_control=MARK)),
    ("document cannot", request("hi", [pdf()], "hi")),
    ("citations", request([text(citations=[{"type": "char_location"}])])),
    ("its media type", request([png(media_type="image/jpeg")])),
    ("over 10 MB", request([png(padding=8_000_000)])),
    ("too many pixels", request([png(8001)])),
    ("too many pixels", request([png(2001)] * 21)),
    ("too many pixels", request([media("image", "image/jpeg", WIDE_JPEG)])),
    ("too many pixels", request([media("image", "image/webp", WIDE_WEBP)])),
    ("too many pixels", request([media("image", "image/gif", b"GIF89a\xff\xff\1\0")])),
    ("too many images", request([png()] * 601)),
    ("too many images", request([png()] * 101, model=HAIKU)),
    ("encrypted", request([pdf(b"/Encrypt")])),
    ("too many pages", request([pdf(b"/Type /Page " * 601)])),
    ("prompt is too long", request("word " * 170_000, model=HAIKU)),
]


@pytest.mark.parametrize(("why", "body"), REFUSED, ids=[why for why, _ in REFUSED])
def test_refuses(api, why, body):
    status, answer = post(api, body)
    assert (status, json.loads(answer)["error"]["type"]) == (400, "invalid_request_error")
    assert why in answer


def test_refuses_a_body_over_32_mb(api):
    assert post(api, bytes(32 * 1024 * 1024 + 1))[0] == 413


def test_takes_a_valid_request_with_all_of_these_things(api):
    api.add(Reply("hi"))
    contents = [text(), png(8000), pdf()], [SEARCH, FOUND, use()], [result(), text()]
    assert post(api, request(*contents, tools=[offer()], cache_control=MARK))[0] == 200


@pytest.fixture
def thoughts(api):
    """Three signed blocks, the answer to `request("hi")`."""
    api.add(Reply(Thinking("0"), Thinking("1"), Thinking("2"), "so"), Reply("again"))
    lines = post(api, request("hi"))[1].splitlines()
    deltas = [json.loads(line[6:])["delta"] for line in lines if "signature_delta" in line]
    return [
        {"type": "thinking", "thinking": str(number), "signature": delta["signature"]}
        for number, delta in enumerate(deltas)
    ]


def test_takes_back_its_own_thinking_whatever_the_cache_marks(api, thoughts):
    assert post(api, request([text(cache_control=MARK)], [*thoughts, text()], "on"))[0] == 200


@pytest.mark.parametrize(
    ("why", "build"),
    [
        ("different conversation", lambda t: request("other", [*t, text()], "on")),
        ("different conversation", lambda t: request("hi", [*t, text()], "on", system="new")),
        ("different conversation", lambda t: request("hi", [*t, text()], "on", tools=[offer()])),
        ("modified", lambda t: request("hi", [{**t[0], "thinking": "x"}, text()], "on")),
        ("missing between", lambda t: request("hi", [t[0], t[2], text()], "on")),
        ("end with thinking", lambda t: request("hi", [text(), t[0]], "on")),
        (
            "mark on thinking",
            lambda t: request("hi", [{**t[0], "cache_control": MARK}, text()], "on"),
        ),
    ],
)
def test_refuses_its_own_thinking_out_of_place(api, thoughts, why, build):
    status, answer = post(api, build(thoughts))
    assert status == 400
    assert why in answer
