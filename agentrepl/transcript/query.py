"""What the user searches for: literal text, in any case unless it has a capital."""

import re

from agentrepl.transcript.items import Item, Row


class Query:
    def __init__(self, text: str) -> None:
        self.text = text
        self._ignores_case = text == text.lower()
        wrapped = "\n?".join("[ \n]" if each == " " else re.escape(each) for each in text)
        self._pattern = re.compile(wrapped, re.IGNORECASE if self._ignores_case else 0)

    def count(self, text: str) -> int:
        return (text.lower() if self._ignores_case else text).count(self.text)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """A newline stands where a line was wrapped, so a match may run across one."""
        return [match.span() for match in self._pattern.finditer(text)]

    def count_in_value(self, value: object) -> int:
        """In the strings and numbers of some JSON."""
        total, values = 0, [value]
        while values:
            value = values.pop()
            if isinstance(value, str):
                total += self.count(value)
            elif isinstance(value, dict):
                values += value.values()
            elif isinstance(value, list):
                values += value
            else:
                total += self.count(str(value))
        return total

    def is_likely_in(self, item: Item) -> bool:
        """A quick look at the raw item. It misses words that only a formatter adds."""
        if isinstance(item, Row):
            call = item.call
            return bool(
                (call.result and self.count(call.result.shown))
                or self.count_in_value(call.arguments)
            )
        return bool(self.count(item.text))
