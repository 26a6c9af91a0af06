"""Which clinical numbers lie so far from the training patients' that they must be mistakes."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, FiniteFloat

from pleura.cohorts.cohort import ClinicalKind, ClinicalValue
from pleura.cohorts.numbers import AGE_RANGES
from pleura.cohorts.spelling import header_key, role_of
from pleura.errors import Message

_MISSING_CODE = re.compile(r"-(9{2,}|8{2,}|7{2,})(\.9+)?|(9{3,}|8{3,}|7{3,})(\.9+)?")
_PERCENTAGE = re.compile(r"(s[pa]o2|fio2|(o2|oxygen)?sat(s|uration)?)(pct|percent)?")


class ClinicalRanges(BaseModel):
    """The range of each numeric clinical column in training, as plain data for a model file.

    >>> ranges = ClinicalRanges.fit([{"spo2": 88.0}, {"spo2": 100.0}], {"spo2": "number"})
    >>> ranges.problem({"spo2": 950.0})
    "spo2 950 is far outside the training patients' range, about 85 to 100"
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}
    """Lowest and highest, rounded outwards so that neither gives away a patient's value."""

    @classmethod
    def fit(
        cls, rows: Iterable[Mapping[str, ClinicalValue]], kinds: Mapping[str, ClinicalKind]
    ) -> Self:
        """From the training scans' values. Outliers and missing-value codes are left out."""
        rows, columns = list(rows), {}
        for name in (name for name, kind in kinds.items() if kind != ClinicalKind.CATEGORY):
            values = inliers(name, (row.get(name) for row in rows))
            if len(values) > 1:  # A model learns nothing from a constant.
                columns[name] = _rounded(values[0], values[-1])
        return cls(columns=columns)

    @classmethod
    def from_moments(cls, moments: Mapping[str, tuple[float, float]]) -> Self:
        """From each column's mean and standard deviation, which is all that older models hold."""
        columns = {}
        for name, (mean, deviation) in moments.items():
            low = mean - 2 * deviation
            # A mean this far above zero is that of a quantity that is never negative.
            if mean >= 0.75 * deviation:
                low = max(low, 0)
            if deviation > 0:
                columns[name] = _rounded(low, mean + 2 * deviation)
        return cls(columns=columns)

    def problem(self, values: Mapping[str, ClinicalValue]) -> str:
        """A message that names each value far outside its range. Empty if there is none."""
        text = (
            "{column} {value:g} is far outside the training patients' range, "
            "about {low:g} to {high:g}"
        )
        return Message.joined(
            Message("outside_training_range", text, column=name, value=value, low=low, high=high)
            for name, (low, high) in self.columns.items()
            if isinstance(value := values.get(name), float | int)
            and not _is_plausible(name, value, low, high)
        )


def is_missing_code(value: float) -> bool:
    """Whether this is written like -99 or 999. Only its column can tell whether it is one."""
    return _MISSING_CODE.fullmatch(f"{value:.10g}") is not None


def inliers(name: str, column: Iterable[ClinicalValue]) -> list[float]:
    """A column's distinct values in order, without those that a wide gap cuts off from the rest."""
    values = sorted({x for x in column if isinstance(x, float | int) and math.isfinite(x)})
    plain = [value for value in values if not is_missing_code(value)]
    # A newborn's ages have fixed limits, and often a real gap between the classes.
    if role_of(name) in AGE_RANGES and plain:
        return [value for value in values if value <= 1.25 * plain[-1]]
    kept = _core(plain)
    while kept:
        low, high = kept[0], kept[-1]
        # Laboratory values have long tails, and a dose or an exposure may well be none.
        wide = 0 <= low < high / 2 and not _PERCENTAGE.fullmatch(header_key(name))
        grown = [
            value
            for value in values
            if _is_plausible(name, value, low, high)
            or (wide and (value == 0 or high < value <= 5 * high) and not is_missing_code(value))
        ]
        if grown == kept:
            break
        kept = grown
    return kept


def _core(values: list[float]) -> list[float]:
    """The sorted values that are surely right."""
    half = max(len(values) // 2, 3)
    # A vital sign keeps within a narrow band, even if a third of it is in another unit.
    for start in range(len(values) - half):
        if 0 < values[start + half] < 1.12 * values[start]:
            return values[start : start + half + 1]
    trim = min(max(len(values) // 10, 2), len(values) // 4, 5)
    return values[trim : len(values) - trim]


def _is_plausible(name: str, value: float, low: float, high: float) -> bool:
    """Whether a value could be a very sick patient's, and not a wrong unit or decimal point."""
    if low <= value <= high:
        return True
    width = high - low or max(abs(high) / 10, 1)
    if is_missing_code(value):
        return value > 0 and low - width / 2 <= value <= high + width / 4
    if value > high:
        if _PERCENTAGE.fullmatch(header_key(name)) and high <= 110 and value > 100:
            return False
        return value <= max(high + 4 * width, 1.5 * high)
    if low < 0:
        return value >= low - 4 * width
    # Among percentages that are well above zero, a fraction is a mistake.
    least = low / 15 if low >= max(10, high / 10) else 0
    return value >= max(min(low - 1.5 * width, low / 2), least)


def _rounded(low: float, high: float) -> tuple[float, float]:
    step = 10.0 ** math.floor(math.log10((high - low) / 1.5))
    if high - low >= 10 * step:
        step *= 5
    below = 10.0 ** math.floor(math.log10(low)) if 0 < low < step else step
    return round(math.floor(low / below) * below, 12), round(math.ceil(high / step) * step, 12)
