"""A table's clinical columns to numbers and categories."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pleura.cohorts import numbers
from pleura.cohorts.cohort import ClinicalKind, ClinicalValue, Entry
from pleura.cohorts.numbers import AGE_RANGES
from pleura.cohorts.ranges import inliers, is_missing_code
from pleura.cohorts.spelling import DASHES, WEEK_ROLES, folded, is_unrecorded, role_of, trimmed
from pleura.cohorts.table import Table
from pleura.errors import CohortError, Message, UsageError
from pleura.scans.source import prefixed


@dataclass(frozen=True, slots=True)
class _Reading:
    """One cell: its value (None if missing), or why it has none."""

    value: ClinicalValue = None
    problem: str = ""


def clinical_kinds(table: Table, names: Sequence[str]) -> dict[str, ClinicalKind]:
    """What each named column holds, judged by its cells unless stated as in `stage:category`."""
    kinds = {}
    for request in filter(None, map(str.strip, names)):
        name, _, stated = request.rpartition(":")
        if stated in tuple(ClinicalKind) and name:
            kinds[name] = ClinicalKind(stated)
        else:
            kinds[request] = _kind_of(table, request)
    return kinds


def read_clinical(
    table: Table, kinds: Mapping[str, ClinicalKind]
) -> Iterator[tuple[dict[str, ClinicalValue], list[str]]]:
    """For each row, its values by column and its problems."""
    columns = {name: _read_column(table, name, kind) for name, kind in kinds.items()}
    uses_age = any(
        role_of(name) in AGE_RANGES and kind != ClinicalKind.CATEGORY
        for name, kind in kinds.items()
    )
    stated = {role: _stated_ages(table, role) for role in AGE_RANGES if uses_age}
    for index in range(len(table.rows)):
        readings = {name: column[index] for name, column in columns.items()}
        known = {
            role: age
            for role, cells in stated.items()
            if isinstance(age := cells[index].value, float)
        }
        found = dict.fromkeys(filter(None, (reading.problem for reading in readings.values())))
        problems = found or [numbers.contradiction(known)]
        yield {name: reading.value for name, reading in readings.items()}, [*filter(None, problems)]


def read_typed_values(
    typed: Mapping[str, object], kinds: Mapping[str, ClinicalKind]
) -> tuple[dict[str, ClinicalValue], list[str]]:
    """One scan's values, read as a manifest's row would be."""
    cells = ["" if value is None else trimmed(str(value)) for _, value in typed.items()]
    return next(read_clinical(Table("The clinical values", list(typed.keys()), {1: cells}), kinds))


def with_outliers_flagged(entries: list[Entry], name: str, *, trusted: bool) -> list[Entry]:
    """Add a problem to each row whose number is a missing-value code or far from the others.

    In a `trusted` column, whose kind the user stated, only missing-value codes are flagged.
    """
    column = [entry.clinical[name] for entry in entries]
    usual = inliers(name, column)
    flagged = list(entries)
    for index, value in enumerate(column):
        if not isinstance(value, float) or (usual and usual[0] <= value <= usual[-1]):
            continue
        if is_missing_code(value):
            template = "{column} {value:g} looks like a code for a missing value; empty the cell"
            problem = Message("missing_value_code", template, column=name, value=value)
        elif trusted:
            continue
        else:
            template = (
                "{column} {value:g} is far outside the rest of its column, {low:g} to {high:g}; "
                "correct or empty the cell, or if it is right, write {column}:number in --clinical"
            )
            low, high = usual[0], usual[-1]
            problem = Message("outlier", template, column=name, value=value, low=low, high=high)
        flagged[index] = replace(entries[index], problems=(*entries[index].problems, problem))
    return flagged


def check_no_leakage(
    table: Table, names: Sequence[str], reserved: Mapping[str, int | None]
) -> None:
    """Refuse a clinical column that would leak the label, or put ids or paths in a model."""
    for name in names:
        for role, column in reserved.items():
            if column is not None and table.find(name) == column:
                raise UsageError(f"{name!r} is the {role} column, so it cannot be in --clinical.")


def _kind_of(table: Table, name: str) -> ClinicalKind:
    if role_of(name) in AGE_RANGES:
        return ClinicalKind.WEEKS if role_of(name) in WEEK_ROLES else ClinicalKind.NUMBER
    texts = [text for text in table.cells(table.require(name)) if not is_unrecorded(text)]
    if not texts:
        raise CohortError(f"{table.name}: the clinical column {name!r} is empty.")
    if any(map(numbers.looks_like_weeks, texts)):
        return ClinicalKind.WEEKS
    mostly_numbers = 2 * sum(map(numbers.looks_like_number, texts)) >= len(texts)
    return ClinicalKind.NUMBER if mostly_numbers else ClinicalKind.CATEGORY


def _read_column(table: Table, name: str, kind: ClinicalKind) -> list[_Reading]:
    role = role_of(name)
    if role in AGE_RANGES and kind != ClinicalKind.CATEGORY:
        return _read_age(table, name, str(role))
    texts = table.cells(table.require(name))
    if kind == ClinicalKind.CATEGORY:
        return _parsed(name, _signs_in_words(texts), lambda text: folded(text).removesuffix(".0"))
    if kind == ClinicalKind.WEEKS:
        return _parsed(name, texts, numbers.parse_weeks)
    return _parsed(name, texts, partial(numbers.parse_number, mark=table.decimal_mark(texts)))


def _signs_in_words(texts: list[str]) -> list[str]:
    """Spell out plus and minus. A dash is a result only beside plus signs, or by itself."""
    words = {"+": "positive"}
    if "+" in texts or all(text in DASHES or is_unrecorded(text) for text in set(texts)):
        words |= dict.fromkeys(DASHES, "negative")
    return [words.get(text, text) for text in texts]


def _read_age(table: Table, name: str, role: str) -> list[_Reading]:
    """An age column, with gaps (or all of it) worked out from the other two ages."""
    others = {other: table.find(other) for other in AGE_RANGES if other != role}
    advice = " Give that age, or the other two."
    own = table.require(name, advice) if None in others.values() else table.find(name)
    readings = _parsed(name, table.cells(own), partial(numbers.parse_age, role))
    known = {other: _stated_ages(table, other) for other in others}
    return [
        _derived(name, role, {other: column[index] for other, column in known.items()})
        if reading == _Reading()
        else reading
        for index, reading in enumerate(readings)
    ]


def _stated_ages(table: Table, role: str) -> list[_Reading]:
    return _parsed(role, table.cells(table.find(role)), partial(numbers.parse_age, role))


def _derived(name: str, role: str, others: Mapping[str, _Reading]) -> _Reading:
    values = {other: cell.value for other, cell in others.items() if isinstance(cell.value, float)}
    if len(values) < len(others):
        return _Reading(problem=max(cell.problem for cell in others.values()))
    try:
        return _Reading(numbers.derive_age(role, values))
    except ValueError as error:
        template = "{column}, worked out from the other two ages, "
        return _Reading(problem=prefixed(template, error.args[0], column=name))


def _parsed(name: str, texts: list[str], parse: Callable[[str], ClinicalValue]) -> list[_Reading]:
    def reading(text: str) -> _Reading:
        try:
            return _Reading(None if is_unrecorded(text) else parse(text))
        except ValueError as error:
            problem = prefixed("{column} {text!r} ", error.args[0], column=name, text=text)
            return _Reading(problem=problem)

    readings = {text: reading(text) for text in set(texts)}
    return [readings[text] for text in texts]
