"""Clinical values for the node. The operator maps each, since a column's name gives no unit."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial

from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind
from pleura.errors import UsageError, listing

Attributes = Callable[[str], str]
"""A header's text by keyword, empty if absent."""


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text) if re.fullmatch(r"\d{8}", text) else None
    return None


def _age(unit: str, header: Attributes) -> str:
    """The age in whole D, M or Y, from the dates or else a Patient's Age that is fine enough."""
    born = _date(header("PatientBirthDate"))
    seen = _date(header("AcquisitionDate")) or _date(header("StudyDate"))
    if born and seen and born <= seen:
        months = 12 * (seen.year - born.year) + seen.month - born.month - (seen.day < born.day)
        return str({"D": (seen - born).days, "M": months, "Y": months // 12}[unit])
    days_in = {"D": 1, "W": 7, "M": 365.25 / 12, "Y": 365.25}
    stated = re.fullmatch(r"(\d{3})([DWMY])", header("PatientAge"))
    if stated and days_in[stated[2]] <= days_in[unit]:
        return str(int(int(stated[1]) * days_in[stated[2]] / days_in[unit]))
    return ""


def _weight(header: Attributes) -> str:
    with suppress(ValueError):
        if (kilograms := float(header("PatientWeight"))) > 0:  # Scanners write 0 for unknown.
            return f"{kilograms:g}"
    return ""


FACTS: dict[str, Callable[[Attributes], str]] = {
    "age-years": partial(_age, "Y"),
    "age-months": partial(_age, "M"),
    "age-days": partial(_age, "D"),
    "sex-letter": lambda header: {"M": "M", "F": "F"}.get(header("PatientSex"), ""),
    "sex-word": lambda header: {"M": "male", "F": "female"}.get(header("PatientSex"), ""),
    "weight-kg": _weight,
}


@dataclass(frozen=True)
class ClinicalRule:
    """The values of `--value` and `--from-header`."""

    fixed: Mapping[str, str]
    from_header: Mapping[str, str]
    """The name of a fact, for each value."""

    def check(self, needed: Mapping[str, ClinicalKind]) -> None:
        """Raise `UsageError` unless these are the values that the model needs."""
        given = [*self.fixed, *self.from_header]
        problems = [f"{name} is not given" for name in needed if name not in given]
        problems += [f"{name} is not used by this model" for name in given if name not in needed]
        problems += [f"{name} is given twice" for name in self.fixed if name in self.from_header]
        for name, fact in self.from_header.items():
            if fact not in FACTS:
                problems.append(f"{fact!r} is not a fact")
            elif fact.startswith("sex") and needed.get(name) == ClinicalKind.NUMBER:
                problems.append(f"{name} is a number in this model, and {fact} is not")
        if problems := problems or read_typed_values(self.values(lambda _: ""), needed)[1]:
            raise UsageError(
                listing("The clinical values do not suit this model:", problems)
                + f"\nGive each as --from-header NAME=FACT ({', '.join(FACTS)}), as "
                "--value NAME=VALUE if it is the same for all scans, or as --value NAME= if it "
                "is unknown."
            )

    def values(self, header: Attributes) -> dict[str, str]:
        """One scan's values. An unknown one is empty, so the model imputes it and says so."""
        found = {name: FACTS[fact](header) for name, fact in self.from_header.items()}
        return {**self.fixed, **found}
