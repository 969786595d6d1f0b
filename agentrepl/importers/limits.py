"""How much input is accepted, and the refusal of the rest."""

PIECE_BYTES = 256 * 1024
MAX_BYTES = 1024**3  # after decompression
MAX_RECORD_CHARS = 64 * 1024**2
MAX_DEPTH = 200
MAX_RECORDS_TO_DETECT = 1_000

_SHORTEN = "Remove it from a copy of the log, and open the copy."
TOO_LARGE = "it is larger than the limit of 1 GB. Open a part of it, such as `tail -n 50000` gives."
TOO_LONG = f"it has a line or record longer than the limit of 64 MB. {_SHORTEN}"
TOO_DEEP = f"it has a record nested deeper than the limit of {MAX_DEPTH} levels. {_SHORTEN}"
WHAT_OPENS = (
    "Give a log of agentrepl, Claude Code, Codex, Gemini CLI or pi, or an array of Anthropic "
    "messages; `agentrepl view` alone lists the logs that it can find."
)


class Unreadable(Exception):
    """The cause and the next step. The reader adds the file's name."""
