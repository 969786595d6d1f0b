"""How an entry is to be drawn."""

from attrs import field

from agentrepl.formatters.view import Fold
from agentrepl.records import frozen


@frozen
class Form:
    fold: Fold
    width: int
    is_stacked: bool = field(default=False, kw_only=True)
    depth: int = field(default=0, kw_only=True)  # of subagents
    shows_arguments: bool = field(default=False, kw_only=True)  # all of them, as JSON
    is_pane: bool = field(default=False, kw_only=True)  # alone, so with no indent
    is_wrapped: bool = field(default=True, kw_only=True)
    is_split: bool = field(default=False, kw_only=True)  # diffs side by side, where they fit
