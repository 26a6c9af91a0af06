"""A reader's or another tool's answers, from a column of the manifest."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pleura.cohorts.cohort import Cohort
from pleura.cohorts.manifest import YES_OR_NO
from pleura.cohorts.numbers import parse_number
from pleura.cohorts.spelling import folded, is_unrecorded, split_names, with_minus_signs_read
from pleura.cohorts.targets import Classes, Findings, Score, Target, healthy_class
from pleura.errors import CohortError, UsageError, listing

_Answer = Sequence[Sequence[float]]
_NO_ANSWER = (np.nan, np.nan)


def reader_answers(cohort: Cohort, column: str) -> dict[int | None, _Answer]:
    """By row of the manifest, the probabilities for each question. NaN is no answer.

    A cell holds what a label would, or the probability of the positive class. For a model of
    findings, `FINDING=COLUMN` names a column of yes and no, or of probabilities, for one finding.
    """
    target, (finding, _, name) = cohort.target, column.rpartition("=")
    cells = with_minus_signs_read(cohort.column(name))
    mark = cohort.table.decimal_mark(cells.values()) if cohort.table else None
    number = partial(parse_number, mark=mark)
    if finding and (
        not isinstance(target, Findings) or folded(finding) not in map(folded, target.names)
    ):
        raise UsageError(f"--against {column}: the model has no finding {finding!r}.")
    read: Callable[[str], _Answer]
    if isinstance(target, Score):
        read = partial(_score, target, number)
    elif isinstance(target, Classes):
        merged = {
            folded(label): folded(new)
            for new, labels in cohort.merged.items()
            for label in split_names(labels)
        }
        read = partial(_class, target, merged, number)
    elif finding or len(target.names) == 1:
        read = partial(_one_finding, target, finding or target.names[0], number)
    else:
        read = partial(_listed_findings, target)
    unanswered = [[np.nan] * question.width for question in target.questions()]
    answers, problems = dict[int | None, _Answer](), []
    for entry in cohort:
        cell = cells[entry.row]
        try:
            answers[entry.row] = unanswered if is_unrecorded(cell) else read(cell)
        except ValueError as error:
            problems.append(f"{entry.place}: {error}")
    if problems:
        raise CohortError(listing(f"{cohort.name}: the column {name!r} cannot be read:", problems))
    if all(answer is unanswered for answer in answers.values()):
        raise CohortError(f"{cohort.name}: the column {name!r} holds no answer.")
    return answers


def _score(target: Score, number: Callable[[str], float], cell: str) -> _Answer:
    return [target.shares(number(cell))]


def _class(
    target: Classes, merged: dict[str, str], number: Callable[[str], float], cell: str
) -> _Answer:
    names, key = [folded(name) for name in target.names], merged.get(folded(cell), folded(cell))
    if key in names:
        return [[float(name == key) for name in names]]
    if target.positive is None:
        raise ValueError(f"{cell!r} is none of {', '.join(target.names)}")
    probability = _probability(number, cell)
    return [[1 - probability, probability] if target.positive else [probability, 1 - probability]]


def _one_finding(
    target: Target, finding: str, number: Callable[[str], float], cell: str
) -> _Answer:
    named = folded(cell) == folded(finding)
    probability = float(named) if named or _means_healthy(cell) else _probability(number, cell)
    return [
        (1 - probability, probability) if folded(one) == folded(finding) else _NO_ANSWER
        for one in target.names
    ]


def _listed_findings(target: Target, cell: str) -> _Answer:
    listed = set() if _means_healthy(cell) else {folded(part) for part in re.split("[;|,]", cell)}
    if unknown := listed - set(map(folded, target.names)):
        raise ValueError(
            f"{min(unknown)!r} is not one of the model's findings. For a column about one "
            "finding, write --against FINDING=COLUMN"
        )
    if listed:
        listed.add("abnormal")
    return [(0, 1) if folded(name) in listed else (1, 0) for name in target.names]


def _means_healthy(cell: str) -> bool:
    return healthy_class([cell]) == 0


def _probability(number: Callable[[str], float], cell: str) -> float:
    if folded(cell) in YES_OR_NO:
        return YES_OR_NO[folded(cell)]
    probability = number(cell.rstrip("% ")) / (100 if cell.endswith("%") else 1)
    if not 0 <= probability <= 1:
        raise ValueError(f"{cell!r} is not a probability from 0 to 1")
    return probability
