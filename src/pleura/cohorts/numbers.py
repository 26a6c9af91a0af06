"""Numbers and a newborn's ages, as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from pleura.errors import Message

_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NUMBER_LIKE = re.compile(r"[<>≤≥~=\s]*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\D*")
_LARGEST = 1e15

AGE_RANGES = {"gestational_age": (18, 46), "corrected_age": (18, 200), "day_of_life": (0, 1200)}

_WEEKS = r"(?:w|wks?|weeks?)\.?"
_DAYS = r"(?:d|days?|/\s*7)"
_WEEKS_AND_DAYS = re.compile(
    rf"(\d{{1,3}})\s*(?:(?:{_WEEKS}|/40)\s*(?:[+,]|and)?|\+|\s(?=\d\s*/\s*7))\s*(\d{{1,2}})\s*"
    rf"{_DAYS}?\s*(?:{_WEEKS}|/40)?",
    re.IGNORECASE,
)


def looks_like_number(text: str) -> bool:
    """True for `12.5`, and also for `<5` and `12 kg`, which must not pass as categories."""
    return _NUMBER_LIKE.fullmatch(text[:50]) is not None


def decimal_mark(
    texts: Iterable[str], separator: str, table: Iterable[Iterable[str]]
) -> str | None:
    """The mark that a column uses, from the values that can be read only one way.

    With no such value it is the separator's usual one, unless a column of `table` has the other.
    """
    readings = {text: _readings(text) for text in set(texts)}
    if marks := _sure_marks(readings.values()):
        return marks.pop() if len(marks) == 1 else None
    doubtful = "".join(text for text, found in readings.items() if len(set(found.values())) > 1)
    # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    usual, unusual = ",." if separator == ";" else ".,"
    if unusual in doubtful or (doubtful and any(_uses(column, unusual) for column in table)):
        return None
    return usual


def parse_number(text: str, mark: str | None) -> float:
    """Parse a number, or raise `ValueError`. The decimal `mark` settles values such as `1,234`."""
    readings = _readings(text)
    if not readings:
        raise ValueError(
            Message("not_a_number", "is not a plain number; leave out units and signs such as <")
        )
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if mark is None:
        small, large = sorted(readings.values(), key=abs)
        template = "could be {small:g} or {large:g}; write {large:g}, or add a 0 after the decimals"
        raise ValueError(Message("ambiguous_number", template, small=small, large=large))
    return readings[mark]


def looks_like_weeks(text: str) -> bool:
    """Whether this is weeks and days, such as `32+4`."""
    return _WEEKS_AND_DAYS.fullmatch(text[:50]) is not None


def parse_weeks(text: str) -> float:
    """`32+4`, `32w4d`, `32 4/7`, `32w` or decimal weeks, as weeks. Raises `ValueError`."""
    if match := _WEEKS_AND_DAYS.fullmatch(text[:50]):
        weeks, days = map(int, match.groups())
        if days > 6:
            raise ValueError(Message("not_weeks", "has more than 6 days after the weeks"))
        return weeks + days / 7
    try:
        return parse_number(re.sub(rf"(?i){_WEEKS}$", "", text).replace(",", "."), ".")
    except ValueError:
        raise ValueError(
            Message("not_weeks", "is not an age in weeks, such as 32+4 or 32w4d")
        ) from None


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
    both = f"gestational age {in_weeks(born)} and corrected age {in_weeks(now)}"
    if stated is not None and abs(days - stated) > slack:
        fault = f"are {days:.0f} days apart, but the day of life is {stated:g}"
        return Message("ages_contradict", f"{both} {fault}; these cannot all be true")
    if days < -slack:
        return Message("ages_contradict", f"{both} cannot both be true: the second is the lower")
    return ""


def _sure_marks(readings: Iterable[dict[str, float]]) -> set[str]:
    return {mark for found in readings if len(found) == 1 for mark in found}


def _uses(column: Iterable[str], mark: str) -> bool:
    """Whether these are numbers with that decimal mark, and not lists such as `1,2,4`."""
    readings = [_readings(text) for text in set(column) if mark in text]
    return all(readings) and _sure_marks(readings) == {mark}


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits."""
    plain = unicodedata.normalize("NFKC", text)
    bare = _GROUP_SPACE.sub("", plain).replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    values = {
        mark: float(bare.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _FORMS[mark].fullmatch(bare)
    }
    return {mark: value for mark, value in values.items() if abs(value) < _LARGEST}


def in_weeks(age: float) -> str:
    """Weeks and days, such as `32+4`."""
    return "{}+{}".format(*divmod(round(age * 7), 7))


def _within_range(role: str, age: float) -> float:
    low, high = AGE_RANGES[role]
    if not low <= age <= high:
        unit = "days" if role == "day_of_life" else "weeks"
        template = "comes to {age:.4g} {unit}, outside {low} to {high}"
        raise ValueError(
            Message("age_out_of_range", template, age=age, unit=unit, low=low, high=high)
        )
    return age
