"""A server's answer as a result, bounded for the model."""

import base64
import json

from attrs import evolve
from mcp import types

from agentrepl.calls import Media, Result
from agentrepl.model.shortening import clip
from agentrepl.tools.images import describe_image, prepare_image
from agentrepl.tools.protocol import ToolError

_MAX_MODEL_CHARS, _MAX_USER_CHARS = 50_000, 1_000_000
_MAX_IMAGES = 5


def result_of(answer: types.CallToolResult) -> Result:
    """It blocks."""
    media: list[Media] = []
    parts = [_text(block, media) for block in answer.content]
    structured = answer.structured_content
    if structured is not None and not any(_says(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    whole = "\n".join(filter(str.strip, parts))
    if answer.is_error:
        text = clip(whole or "The server reported an error, and gave no cause.", _MAX_MODEL_CHARS)
        return Result.failed(text, text.strip().splitlines()[0][:200])
    text = clip(whole, _MAX_MODEL_CHARS)
    output = None if text == whole else clip(whole, _MAX_USER_CHARS)
    return evolve(Result.succeeded(text, output=output), media=tuple(media))


def _text(block: types.ContentBlock, media: list[Media]) -> str:
    """An image is added to `media`, and leaves a line in its place."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image("The attachment", block.data, media)
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as binary):
            if (binary.mime_type or "").startswith("image/"):
                return _image(f"The resource {binary.uri}", binary.blob, media)
            return f"[resource {binary.uri}: {binary.mime_type or 'binary data'}, left out]"
    return f"[{block.type}, left out]"


def _image(name: str, data: str, media: list[Media]) -> str:
    if len(media) >= _MAX_IMAGES:
        return f"[image left out: a result carries {_MAX_IMAGES} at most]"
    try:
        image, facts = prepare_image(base64.b64decode(data))
    except ValueError:
        return "[image left out: not base64]"
    except ToolError as error:
        return f"[image left out: {error.result.error}]"
    media.append(image)
    return f"[{describe_image(name, facts)}]"


def _says(text: str, structured: object) -> bool:
    """Servers are told to repeat structured content as text, and once is enough."""
    if structured == {"result": text}:
        return True
    try:
        return structured in (value := json.loads(text), {"result": value})
    except (ValueError, RecursionError):
        return False
