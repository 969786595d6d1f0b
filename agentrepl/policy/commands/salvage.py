"""The parts that can be parsed of a command that cannot, for deny rules and for the risk."""

import re
from collections.abc import Iterator

from agentrepl.policy.commands.nodes import Script, Unproven
from agentrepl.policy.commands.parsing import parse, syntax_tree

_MAX_BYTES = 200_000  # over all tries, as a part is parsed again for each part around it
_STATEMENT = re.compile(
    r"list|pipeline|subshell|(.*_)?command|.*_statement|file_redirect|variable_assignment"
)
# Sums and slices with no command in them, which stand for a word that is not known.
_COMPUTED = re.compile(r"\$\(\([\w\s$#+*/%<>=-]*\)\)|\$\{(!\w+|\w+[:\[@][\w\s$:\[\]@*+-]*)\}")


def parts_of(command: str) -> Iterator[Script]:
    """The largest ones, in the order of the text."""
    data = _COMPUTED.sub("$_", command).encode(errors="replace")[:_MAX_BYTES]
    waiting, budget = [syntax_tree(data)], _MAX_BYTES
    while waiting and budget > 0:
        node = waiting.pop()
        if _STATEMENT.fullmatch(node.type):
            budget -= node.end_byte - node.start_byte
            if script := _parsed(data[node.start_byte : node.end_byte]):
                yield script
                continue
        waiting += reversed(node.named_children)


def _parsed(text: bytes) -> Script | None:
    try:
        return parse(text.decode(errors="replace"))
    except (Unproven, RecursionError):
        return None
