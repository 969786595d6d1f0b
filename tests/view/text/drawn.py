"""Reading a sheet as a user sees it, and text that is hard to draw."""

from hypothesis import strategies as st

from agentrepl.view.text.fragments import plain
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look

LOOK = Look()
FAMILY = "👨\u200d👩\u200d👧"
CLUSTERS = ["a", "é", "e\u0301", "日", "⚠\ufe0f", FAMILY, "🇯🇵", "👍🏽"]
_HARD = [
    *CLUSTERS,
    *" \t\n\r\x00\x07\x08\x1b\x7f\x85\x9b\u2028\u202e\ud800\u200b\u200d\u0301\ufe0f\ufeff",
    *"\u0600\u1100\u1161\u093f\u094d\u0915\u0e33🏽🇯\xa0",
    *["\r\n", "\x1b[31m", "\x1b[0m", "\x1b[2J", "\x1b]0;title\x07", "word ", "x" * 30],
    *["**", "`", "```", "- ", "> ", "|", "\n|-|\n", "# ", "[a](b)"],
]
hard_text = st.lists(st.sampled_from(_HARD) | st.characters(), max_size=60).map("".join)


def all_lines(sheet):
    return [line for part in range(len(sheet)) for line in sheet.lines(part)]


def all_source(sheet):
    return "".join(sheet.source(part) for part in range(len(sheet)))


def lines_of(block, width=80, look=LOOK, **options):
    return all_lines(lay_out(block, width, look, **options))


def shown(block, width=80, look=LOOK, **options):
    return [plain(line).rstrip() for line in lines_of(block, width, look, **options)]


def styled_as(lines, role):
    """What each line has in a role, for the lines that have any."""
    found = ("".join(text for style, text in line if role in style.split()) for line in lines)
    return [text for text in found if text]
