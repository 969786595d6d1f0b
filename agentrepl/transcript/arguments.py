"""The arguments of a call that is still streaming. For showing, never for running."""

import json
import re

from agentrepl.calls import Json

_SHORT = 4000  # characters that are as quickly parsed again
# Of a JSON string, whole characters. A surrogate waits for its other half.
_INSIDE_STRING = (
    r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}'
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})*+"
)
_HALF_AN_ESCAPE = r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?"


class StreamedArguments:
    """While they end inside the last argument's string, only what is new of that is decoded."""

    def __init__(self) -> None:
        self._read: list[str] = []
        self._unread: list[str] = []
        self._arguments: Json = {}
        self._open_name: str | None = None

    def extend(self, text: str) -> None:
        self._unread.append(text)

    def so_far(self) -> Json:
        new, name = "".join(self._unread), self._open_name
        inside = re.match(_INSIDE_STRING, new)
        if name is not None and inside and re.fullmatch(_HALF_AN_ESCAPE, new[inside.end() :]):
            self._read.append(inside[0])
            self._unread = [new[inside.end() :]]
            value = self._arguments[name] + json.loads(f'"{inside[0]}"')
            self._arguments = {**self._arguments, name: value}
        else:
            text = "".join([*self._read, new])
            self._read, self._unread = [text], []
            self._arguments = partial_arguments(text)
            self._open_name = _open_name(text) if len(text) > _SHORT and self._arguments else None
        return self._arguments


def _open_name(text: str) -> str | None:
    """The argument whose string the text ends in, if it ends between two characters."""
    import jiter

    try:
        whole = jiter.from_json(f'{text}"}}'.encode(), catch_duplicate_keys=True)
    except ValueError:
        return None
    return str(next(reversed(whole)))


def partial_arguments(text: str) -> Json:
    """As much of a JSON object as has arrived."""
    import jiter

    try:
        value = jiter.from_json(text.encode(errors="replace"), partial_mode="trailing-strings")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
