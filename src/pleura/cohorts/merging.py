"""Joining several labels under one name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pleura.cohorts.cohort import Cohort
from pleura.cohorts.spelling import folded, unified
from pleura.errors import UsageError


def merge_labels(
    cohort: Cohort, groups: Mapping[str, Sequence[str]], *, strict: bool = True
) -> Cohort:
    """`{"pneumonia": ["viral", "bacterial"]}` relabels those two, and leaves the rest.

    If `strict`, naming a label that the cohort lacks is an error, since it is likely misspelt.
    """
    known = set(map(folded, cohort.classes))
    names: dict[str, str] = {}
    for name, labels in groups.items():
        for label in labels.split(",") if isinstance(labels, str) else labels:
            if strict and folded(label) not in known:
                raise UsageError(
                    f"--merge names {label!r}, but the labels are {', '.join(cohort.classes)}."
                )
            if not name.strip() or names.setdefault(folded(label), name) != name:
                raise UsageError(f"--merge must give {label!r} one new name.")
    if not names:
        return cohort
    merged = unified([names.get(folded(entry.label), entry.label) for entry in cohort])
    pairs = zip(cohort, merged, strict=True)
    entries = tuple(replace(entry, label=label) for entry, label in pairs)
    return replace(cohort, entries=entries, merged=groups)
