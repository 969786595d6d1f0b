"""What a benchmark reports."""

from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from attrs import frozen

_ROW = "{:<58}{:>12}{:>12}  {}"
_TABLE_ROW = "{:<50}{:>36}{:>10}  {}"
_LINEAR_SLACK = 1.5  # a larger heap misses the processor's caches more often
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


@frozen
class Columns:
    """The heading of some series."""

    what: str
    names: Sequence[str]
    is_met = True

    @property
    def row(self) -> str:
        names = "".join(f"{name:>9}" for name in self.names)
        return "\n" + _TABLE_ROW.format(self.what, names, "", "").rstrip()


@frozen
class Series:
    """A figure at each size. All stay `under` a limit, or the last grows no faster than `like`."""

    what: str
    values: Sequence[float]
    under: float | None = None
    like: Sequence[float] = ()

    @property
    def is_met(self) -> bool:
        if self.like:
            allowed = self.like[-1] / self.like[-2] * _LINEAR_SLACK
            return self.values[-1] <= self.values[-2] * allowed
        return self.under is None or max(self.values) < self.under

    @property
    def row(self) -> str:
        values = "".join(f"{value:>9,.{int(value < 100)}f}" for value in self.values)
        target = "linear" if self.like else f"< {self.under:g}" if self.under else ""
        verdict = ("met" if self.is_met else "MISSED") if target else ""
        return _TABLE_ROW.format(f"  {self.what}", values, target, verdict).rstrip()


Finding = Figure | Columns | Series
Benchmark = Callable[[Path], AsyncIterator[Finding]]  # it is given a scratch folder
