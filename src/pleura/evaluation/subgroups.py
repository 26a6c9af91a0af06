"""A manifest's columns as subgroups, named so that no patient can be recognised."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pleura.cohorts.clinical import clinical_kinds, read_clinical
from pleura.cohorts.cohort import ClinicalValue, Cohort
from pleura.cohorts.spelling import role_of
from pleura.errors import CohortError, UsageError, listing
from pleura.learning.samples import Codes

MOST_SUBGROUPS = 100
MOST_UNBANDED = 5
"""Numbers with no more distinct values than this, such as grades, are categories."""
NOT_GIVEN, OTHERS = "not given", "others, pooled"
_OWN_FIELDS = ("source", "zone")


def read_column(cohort: Cohort, name: str) -> tuple[list[ClinicalValue], list[str]]:
    """Each scan's value, read as `--clinical` would, and the cells that could not be read."""
    if name in cohort.clinical:
        return [entry.clinical[name] for entry in cohort], []
    role = role_of(name)
    if role in _OWN_FIELDS and any(own := [getattr(entry, str(role)) for entry in cohort]):
        return own, []
    if cohort.table is None:
        raise UsageError(f"{cohort.name} is not one manifest, so it has no column {name!r}.")
    kinds = clinical_kinds(cohort.table, [name])
    rows = dict(zip(cohort.table.rows, read_clinical(cohort.table, kinds), strict=True))
    cells = [(entry.row, *rows[entry.row or 0]) for entry in cohort]
    problems = [f"row {row}: {problem}" for row, _, found in cells for problem in found]
    return [next(iter(values.values()), None) for _, values, _ in cells], problems


def check_columns(cohort: Cohort, names: Sequence[str]) -> None:
    """Raise unless each of `--by`'s columns can be read, and is not one of ids or paths."""
    for name in names:
        values, problems = read_column(cohort, name)
        column = name.rpartition(":")[0] or name
        place = cohort.table.find(column) if cohort.table else None
        cells = set(cohort.table.cells(place)) - {""} if cohort.table else set()
        ids = {entry.subject for entry in cohort} | {entry.name for entry in cohort}
        names_all = len(cells & ids) >= len({entry.subject for entry in cohort})
        if role_of(column) in ("subject", "group", "path", "mask") or names_all:
            raise UsageError(f"--by {name}: ids and paths stay out of a report.")
        if problems:
            raise CohortError(listing(f"{cohort.name}: --by {name} cannot be read:", problems))
        if not any(value not in (None, "") for value in values):
            raise CohortError(f"{cohort.name}: the column {name!r} of --by is empty.")


def is_measurement(values: Sequence[ClinicalValue]) -> bool:
    """Whether these are numbers, and too varied to be categories."""
    return len({value for value in values if isinstance(value, float)}) > MOST_UNBANDED


def subgroups(
    values: Sequence[ClinicalValue], patients: Codes, *, fewest: int = 2
) -> dict[str, Codes]:
    """The indices of each subgroup's values. Every index is in exactly one subgroup.

    Measurements are cut near their tertiles. A value that under `fewest` patients have could be
    someone's name, so it is pooled, as are the rarest of very many.
    """
    names = [f"{value:g}" if isinstance(value, float) else value or NOT_GIVEN for value in values]
    order = sorted(set(names), key=lambda name: (name == NOT_GIVEN, name))
    if is_measurement(values):
        numbers = np.array(values, float)
        tertiles = np.nanquantile(numbers, [1 / 3, 2 / 3])
        # Rounded by the spread, so that a cut is not one patient's exact value.
        digits = -int(np.floor(np.log10(np.nanstd(numbers) / 2)))
        cuts = np.unique(tertiles.round(digits))
        order = [f"under {cuts[0]:g}", f"{cuts[-1]:g} or more", NOT_GIVEN]
        if len(cuts) > 1:
            order.insert(1, f"{cuts[0]:g} to under {cuts[1]:g}")
        bands = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))
        names, fewest = [order[band] for band in bands], 1
    sizes = Counter(name for name, _ in sorted(set(zip(names, patients.tolist(), strict=True))))
    shown = {name for name, count in sizes.most_common(MOST_SUBGROUPS) if count >= fewest}
    pooled = np.array([n if n in shown or n == NOT_GIVEN else OTHERS for n in names], object)
    present = set(pooled)
    return {name: np.flatnonzero(pooled == name) for name in [*order, OTHERS] if name in present}
