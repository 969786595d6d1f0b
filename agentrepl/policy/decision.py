"""The policy's answer about one call."""

from enum import StrEnum

from attrs import frozen


class Mode(StrEnum):
    ASK = "ask"
    BYPASS = "bypass"


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"


@frozen
class Decision:
    verdict: Verdict
    reason: str  # a short phrase about the call, such as "writes src/a.py"
