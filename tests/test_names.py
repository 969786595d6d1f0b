"""A search for a class's name leads to one class."""

import re
from collections import Counter
from pathlib import Path

import agentrepl


def test_no_two_public_classes_share_a_name():
    names = Counter(
        name
        for file in Path(agentrepl.__file__).parent.rglob("*.py")
        for name in re.findall(r"^class ([A-Z]\w*)", file.read_text("utf-8"), re.MULTILINE)
    )
    assert "Todo" in names
    assert [name for name, count in names.items() if count > 1] == []
