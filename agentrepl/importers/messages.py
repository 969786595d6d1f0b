"""Messages as the Anthropic API takes and gives them."""

from functools import partial

from agentrepl.calls import Call, Facts, Json, Result
from agentrepl.events import Usage
from agentrepl.importers import claude_results, fields, outputs
from agentrepl.importers.recorder import Format, Recorder, text_block, thinking_block

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_UNSHOWN = ("redacted_thinking", "fallback", "container_upload")


def _recognises(record: Json) -> bool:
    is_message = fields.text(record, "role") in ("user", "assistant")
    return is_message and isinstance(record.get("content"), str | list)


def _take(recorder: Recorder, record: Json) -> None:
    recorder.start("")
    match record.get("role"):
        case "assistant":
            respond(recorder, record)
            if record.get("tool_calls"):  # another API's
                recorder.skip()
        case "user":
            _user(recorder, fields.parts(record.get("content")))
        case "system":
            pass
        case _ if not {"model", "system", "tools", "max_tokens"} & record.keys():
            recorder.skip()


def _user(recorder: Recorder, parts: list[Json]) -> None:
    words = []
    for part in parts:
        if part.get("type") == "tool_result":
            ending = partial(claude_results.result, part, {})
            recorder.end_call(fields.text(part, "tool_use_id"), ending)
        else:
            words.append(part)
    recorder.prompt(fields.prose(words), is_queued=len(words) < len(parts))


def respond(recorder: Recorder, message: Json) -> None:
    response_id = fields.text(message, "id") or recorder.new_id("response")
    model = fields.text(message, "model")
    blocks, results = [], []
    for part in fields.parts(message.get("content")):
        kind = fields.text(part, "type")
        if kind == "text":
            blocks.append(text_block(fields.text(part, "text")))
        elif kind == "thinking":
            blocks.append(thinking_block(fields.text(part, "thinking")))
        elif kind in _CALLS:
            call_id, name = fields.text(part, "id"), fields.text(part, "name")
            blocks.append(recorder.call_block(call_id, name, part.get("input")))
        elif kind.endswith("_tool_result"):
            results.append(part)
        elif kind not in _UNSHOWN:
            recorder.skip()
    recorder.respond(response_id, blocks, model)
    recorder.spend(response_id, _usage(fields.mapping(message, "usage")), model)
    for part in results:
        recorder.end_call(fields.text(part, "tool_use_id"), partial(_server_result, part))


def _server_result(block: Json, call: Call) -> Result:
    content = block.get("content")
    if error := fields.text(content, "error_code"):
        return Result.failed(error, error.replace("_", " "))
    if block.get("type") == "web_search_tool_result":
        sources = claude_results.sources(fields.items(content))
        return Result.succeeded("", Facts(sources=sources, count=len(sources)))
    if (code := fields.number(content, "return_code")) is not None:
        printed = fields.text(content, "stdout") + fields.text(content, "stderr")
        return outputs.command(printed, printed, code)
    if fields.text(content, "content", "source", "type") == "text":
        return Result.succeeded(fields.text(content, "content", "source", "data"))
    return claude_results.result(block, {}, call)


def _usage(usage: Json) -> Usage:
    for_an_hour = fields.count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return Usage(
        input_tokens=fields.count(usage, "input_tokens"),
        output_tokens=fields.count(usage, "output_tokens"),
        cache_read_tokens=fields.count(usage, "cache_read_input_tokens"),
        cache_write_5m_tokens=max(
            0, fields.count(usage, "cache_creation_input_tokens") - for_an_hour
        ),
        cache_write_1h_tokens=for_an_hour,
        web_searches=fields.count(usage, "server_tool_use", "web_search_requests"),
    )


FORMAT = Format("Anthropic messages", _recognises, lambda recorder: partial(_take, recorder))
