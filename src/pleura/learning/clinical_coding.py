"""Clinical values to a matrix, with gaps filled from the training patients."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.learning.predictor import Contributions, Fitted, Predictor
from pleura.learning.samples import Codes, Samples

# An answer that only one patient gave teaches nothing, and could be a name or give them away.
MIN_PATIENTS_A_CATEGORY = 2
MAX_CATEGORIES = 30


class ColumnCoding(Fitted):
    """A number as it is, or an indicator for each category."""

    name: str
    categories: tuple[str, ...] | None
    fill: tuple[float, ...]
    """For a missing value: the median, or the share of each category. Each patient counts once."""

    @classmethod
    def fit(cls, name: str, column: NDArray[Any], patients: Codes) -> Self:
        if column.dtype != object:
            known = ~np.isnan(column)
            values = np.unique(np.column_stack([patients[known], column[known]]), axis=0)[:, 1]
            if len(np.unique(patients[known])) < MIN_PATIENTS_A_CATEGORY:
                return cls(name=name, categories=(), fill=())
            return cls(name=name, categories=None, fill=(np.median(values),))
        answers = [text for _, text in set(zip(patients.tolist(), column, strict=True)) if text]
        texts, counts = np.unique(np.array(answers, object), return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        kept = commonest[counts[commonest] >= MIN_PATIENTS_A_CATEGORY]
        return cls(
            name=name, categories=tuple(texts[kept]), fill=tuple(counts[kept] / len(answers))
        )

    def known(self, column: NDArray[Any]) -> NDArray[np.bool_]:
        """A category that training never saw says as little as a missing one."""
        if self.categories is None:
            return ~np.isnan(column)
        return np.isin(column, np.array(self.categories, object))

    def encode(self, column: NDArray[Any]) -> NDArray[np.float64]:
        values = column[:, None]
        if self.categories is not None:
            values = values == np.array(self.categories, object)
        return np.where(self.known(column)[:, None], values, self.fill)


class TabularPredictor(Predictor):
    """One that reads clinical columns beside the image features."""

    clinical: tuple[ColumnCoding, ...]

    def filled_in(self, samples: Samples) -> list[str]:
        return [
            coding.name
            for coding in self.clinical
            if not coding.known(samples.clinical[coding.name]).all()
        ]

    def by_input(self, columns: NDArray[np.float64], features: Codes) -> Contributions:
        """From a contribution for each column of `design_matrix`."""
        *parts, rest = np.split(columns, np.cumsum([len(c.fill) for c in self.clinical], dtype=int))
        clinical = {c.name: float(part.sum()) for c, part in zip(self.clinical, parts, strict=True)}
        return Contributions(clinical, np.bincount(features, rest).astype(float))


def fit_codings(samples: Samples, patients: Codes) -> tuple[ColumnCoding, ...]:
    return tuple(
        ColumnCoding.fit(name, column, patients) for name, column in samples.clinical.items()
    )


def design_matrix(
    samples: Samples, codings: Sequence[ColumnCoding], features: Codes
) -> NDArray[np.float64]:
    """The clinical columns, then the given image features."""
    clinical = [coding.encode(samples.clinical[coding.name]) for coding in codings]
    return np.column_stack([*clinical, samples.values[:, features].astype(np.float64)])
