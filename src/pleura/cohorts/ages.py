"""A newborn's three ages: corrected age = gestational age + day of life / 7."""

import re
from collections.abc import Mapping

from pleura.cohorts.numbers import parse_number

AGE_RANGES = {"gestational_age": (18, 46), "corrected_age": (18, 200), "day_of_life": (0, 1200)}

_WEEKS = r"(?:w|wks?|weeks?)\.?"
_DAYS = r"(?:d|days?|/\s*7)"
_WEEKS_AND_DAYS = re.compile(
    rf"(\d{{1,3}})\s*(?:(?:{_WEEKS}|/40)\s*(?:[+,]|and)?|\+|\s(?=\d\s*/\s*7))\s*(\d{{1,2}})\s*"
    rf"{_DAYS}?\s*(?:{_WEEKS}|/40)?",
    re.IGNORECASE,
)


def looks_like_weeks(text: str) -> bool:
    return _WEEKS_AND_DAYS.fullmatch(text[:50]) is not None


def parse_weeks(text: str) -> float:
    """`32+4`, `32w4d`, `32 4/7`, `32w` or decimal weeks, as weeks. Raises `ValueError`."""
    if match := _WEEKS_AND_DAYS.fullmatch(text[:50]):
        weeks, days = map(int, match.groups())
        if days > 6:
            raise ValueError("has more than 6 days after the weeks")
        return weeks + days / 7
    try:
        return parse_number(re.sub(rf"(?i){_WEEKS}$", "", text).replace(",", "."), ".")
    except ValueError:
        raise ValueError("is not an age in weeks, such as 32+4 or 32w4d") from None


def parse_age(role: str, text: str) -> float:
    """One of the three ages, in weeks or for `day_of_life` in days. Raises `ValueError`."""
    if role == "day_of_life":
        age = parse_number(re.sub(r"(?i)^(dol|day|d)|(days?|d)$", "", text), ",")
    else:
        age = parse_weeks(text)
    return _within_range(role, age)


def derive_age(role: str, others: Mapping[str, float]) -> float:
    """One age from the other two. Raises `ValueError` if they contradict each other."""
    if role == "day_of_life":
        age = round((others["corrected_age"] - others["gestational_age"]) * 7, 6)
    elif role == "corrected_age":
        age = others["gestational_age"] + others["day_of_life"] / 7
    else:
        age = others["corrected_age"] - others["day_of_life"] / 7
    return _within_range(role, age)


def contradiction(ages: Mapping[str, float]) -> str:
    """Why the ages that are known cannot all be true. Empty if they can."""
    if not {"gestational_age", "corrected_age"} <= ages.keys():
        return ""
    born, now = ages["gestational_age"], ages["corrected_age"]
    days, stated = (now - born) * 7, ages.get("day_of_life")
    # People give completed weeks only, and count the day of birth as 0 or as 1.
    slack = 7.01 if born % 1 == 0 or now % 1 == 0 else 3.01
    both = f"gestational age {_in_weeks(born)} and corrected age {_in_weeks(now)}"
    if stated is not None and abs(days - stated) > slack:
        return (
            f"{both} are {days:.0f} days apart, but the day of life is {stated:g}; "
            "these cannot all be true"
        )
    return f"{both} cannot both be true: the second is the lower" if days < -slack else ""


def _in_weeks(age: float) -> str:
    return "{}+{}".format(*divmod(round(age * 7), 7))


def _within_range(role: str, age: float) -> float:
    lowest, highest = AGE_RANGES[role]
    if not lowest <= age <= highest:
        unit = "days" if role == "day_of_life" else "weeks"
        raise ValueError(f"comes to {age:.4g} {unit}, outside {lowest} to {highest}")
    return age
