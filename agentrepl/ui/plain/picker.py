"""These functions offer conversations as a numbered list, where there is no screen."""

import sys
import time
from collections.abc import Callable, Sequence

from agentrepl.core.humanize import ago
from agentrepl.store.index import LogListing
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import plain

_MAX_LISTED = 20


def offer(
    listings: Sequence[LogListing], verb: str, say: Callable[[str], None]
) -> dict[str, LogListing]:
    """Say the list and the question, and return the listings by the number to type."""
    numbered = {str(number): each for number, each in enumerate(listings[:_MAX_LISTED], 1)}
    for number, listing in numbered.items():
        title = " ".join(listing.label(80).split())
        words = f"{number}: {title}, {ago(time.time() - listing.modified)}, {listing.agent}"
        say(plain(clean_line([("", words)])))
    say(f"Which one to {verb}? Type its number.")
    return numbered


def pick(listings: Sequence[LogListing], verb: str) -> LogListing | None:
    """Ask on stdin, before any conversation is open. Return None if the user chose none."""
    numbered = offer(listings, verb, lambda line: print(line, flush=True))
    if sys.stdin is None:
        return None
    # Unbuffered, because the conversation reads the lines that follow from the same pipe.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
        return numbered.get(keys.readline().decode(errors="replace").strip())
