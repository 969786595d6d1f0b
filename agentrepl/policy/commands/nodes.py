"""The part of bash's grammar that can be judged."""

from typing import Literal

from attrs import Factory, define

from agentrepl.records import frozen

MAX_WORDS = 2_000  # of one command, since judging it can take their square


class Unproven(Exception):
    """The message is a short phrase that says what stands in the way of a proof."""


@frozen
class Text:
    text: str
    is_quoted: bool


@frozen
class Variable:
    name: str
    is_quoted: bool
    is_plain: bool = True  # else its value is cut, counted or replaced


@frozen
class Substitution:
    script: "Script"
    is_quoted: bool
    is_file: bool = False  # <(…) or >(…)


@frozen
class Unknown:
    """One piece of text that is not worked out here, such as a sum."""


Piece = Text | Variable | Substitution | Unknown
RawWord = tuple[Piece, ...]


@frozen
class Redirect:
    text: str
    operator: str
    target: RawWord  # or a here-document's body


@define
class Simple:
    text: str = ""
    assignments: list[tuple[str, RawWord]] = Factory(list)
    words: list[RawWord] = Factory(list)
    redirects: list[Redirect] = Factory(list)


@define
class Block:
    """Each body of a `branch` may or may not run. `words` are what `for` or `case` goes over."""

    kind: Literal["group", "subshell", "branch", "loop"]
    text: str
    bodies: "list[Script]" = Factory(list)
    variable: str = ""
    words: list[RawWord] = Factory(list)
    redirects: list[Redirect] = Factory(list)


@define
class Pipeline:
    joint: str  # the && or || before it
    stages: list[Simple | Block] = Factory(list)
    is_negated: bool = False


@define
class Chain:
    pipelines: list[Pipeline]
    is_background: bool = False


Script = list[Chain]
