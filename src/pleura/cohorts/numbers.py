"""Numbers as people type them, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable

_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NUMBER_LIKE = re.compile(r"[<>≤≥~=\s]*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\D*")
LARGEST = 1e15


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


def _sure_marks(readings: Iterable[dict[str, float]]) -> set[str]:
    return {mark for found in readings if len(found) == 1 for mark in found}


def _uses(column: Iterable[str], mark: str) -> bool:
    """Whether these are numbers with that decimal mark, and not lists such as `1,2,4`."""
    readings = [_readings(text) for text in set(column) if mark in text]
    return all(readings) and _sure_marks(readings) == {mark}


def parse_number(text: str, mark: str | None) -> float:
    """Raises `ValueError` with the reason. `mark` settles values such as `1,234`."""
    readings = _readings(text)
    if not readings:
        raise ValueError("is not a plain number; leave out units and signs such as <")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if mark is None:
        small, large = sorted(readings.values(), key=abs)
        raise ValueError(
            f"could be {small:g} or {large:g}; write {large:g}, or add a 0 after the decimals"
        )
    return readings[mark]


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits."""
    plain = unicodedata.normalize("NFKC", text)
    bare = _GROUP_SPACE.sub("", plain).replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    values = {
        mark: float(bare.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _FORMS[mark].fullmatch(bare)
    }
    return {mark: value for mark, value in values.items() if abs(value) < LARGEST}
