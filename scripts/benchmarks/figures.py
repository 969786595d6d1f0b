"""What a benchmark reports."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path

from attrs import frozen

_ROW = "{:<58}{:>12}{:>12}  {}"
HEADING = _ROW.format("", "measured", "target", "").rstrip()


@frozen
class Figure:
    what: str
    value: float
    unit: str = "ms"
    under: float | None = None

    @property
    def is_met(self) -> bool:
        return self.under is None or self.value < self.under

    @property
    def row(self) -> str:
        value = f"{self.value:.{2 if self.unit == '×' else 1 if self.unit else 0}f} {self.unit:<2}"
        if self.under is None:
            return _ROW.format(self.what, value, "", "").rstrip()
        target = f"< {self.under:g} {self.unit:<2}"
        return _ROW.format(self.what, value, target, "met" if self.is_met else "MISSED")


Benchmark = Callable[[Path], AsyncIterator[Figure]]  # it is given a scratch folder
