"""How much a model's context holds, and when it is time to make room."""

from attrs import define

BYTES_PER_TOKEN = 4  # for whatever the API has not counted yet
_MAX_RESERVE_TOKENS = 100_000


@define
class Window:
    tokens: int | None  # from the catalogue, until a server's error says otherwise

    @property
    def compacts_at(self) -> int | None:
        """It leaves room for one more step, and then for the summary."""
        return self.tokens and self.tokens - min(self.tokens // 5, _MAX_RESERVE_TOKENS)
