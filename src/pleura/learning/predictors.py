"""What a fitted method leaves behind: plain data that predicts without scikit-learn or PyTorch."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, FiniteFloat, SerializeAsAny, model_validator

from pleura.imaging.graphs import Graph
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.learning.schedule import History

if TYPE_CHECKING:
    Array = NDArray[Any]
else:
    Array = np.ndarray  # pydantic checks a bare class, not a generic one


class Fitted(BaseModel):
    """Fitted values that a model file can hold: JSON types, arrays and bytes."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        defer_build=True,
        # An alias is a field's key in model files, which cannot change.
        serialize_by_alias=True,
        validate_by_name=True,
    )


@dataclass(frozen=True)
class Contributions:
    """How much each input favours one class over another, beside an average training scan."""

    clinical: dict[str, float]
    features: NDArray[np.float64]
    """In the order of the recipe's features. Those past its end count for nothing."""
    slopes: NDArray[np.float64] | None = None
    """How fast the score changes with each feature, if the predictor can tell."""


class Predictor(Fitted):
    """Predicts without scikit-learn, so that it starts quickly and outlives library upgrades."""

    @abstractmethod
    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        """What rises with each class's probability, and goes on rising where that is nearly 1."""
        return self.probabilities(samples)

    @abstractmethod
    def filled_in(self, samples: Samples) -> list[str]:
        """The clinical columns with a value that is missing, or that training never saw."""

    @abstractmethod
    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """For `answer` over `rival`, as a mean over the rows."""


class Estimator(Protocol):
    """A scikit-learn classifier of `Samples`. Any inner split keeps `groups` whole."""

    classes_: Codes

    @property
    def predictor_(self) -> Predictor:
        """What the fit left behind."""

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        """Learn from these rows. Any inner split keeps `groups` whole."""

    def predict_proba(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column for each of `classes_`."""


@runtime_checkable
class RanksFeatures(Protocol):
    """An estimator that keeps its best features, and can say what other counts would give."""

    chosen_: Codes

    def predict_by_count(self, samples: Samples) -> Codes:
        """Predicted labels, shaped (counts, rows), with 1, 2, ... of the best features."""


@runtime_checkable
class WeighsSources(Protocol):
    """An estimator that weighs several sources of evidence."""

    shares_: dict[str, float]
    """How much each source of evidence counts. They add up to 1."""


@runtime_checkable
class LearnsInEpochs(Protocol):
    """An estimator that keeps its loss curves."""

    history_: History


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
        """From one column of the training rows."""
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
        """A column a number or category, with gaps filled."""
        values = column[:, None]
        if self.categories is not None:
            values = values == np.array(self.categories, object)
        return np.where(self.known(column)[:, None], values, self.fill)


class TabularPredictor(Predictor):
    """One that reads clinical columns beside the image features."""

    clinical: tuple[ColumnCoding, ...]

    def filled_in(self, samples: Samples) -> list[str]:
        """The clinical columns whose value is missing or was never seen."""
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
    """A coding for each clinical column."""
    return tuple(
        ColumnCoding.fit(name, column, patients) for name, column in samples.clinical.items()
    )


def design_matrix(
    samples: Samples, codings: Sequence[ColumnCoding], features: Codes
) -> NDArray[np.float64]:
    """The clinical columns, then the given image features."""
    clinical = [coding.encode(samples.clinical[coding.name]) for coding in codings]
    return np.column_stack([*clinical, samples.values[:, features].astype(np.float64)])


class LinearPredictor(TabularPredictor):
    """softmax((x - centre) @ weights + bias), where x is the clinical values, then `features`."""

    features: Array
    centre: Array
    weights: Array
    bias: Array

    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""
        return softmax(self.scores(samples))

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        """The logits."""
        return _times(self.centred(samples), self.weights) + self.bias

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """Each input's part in the score of `answer` over that of `rival`."""
        weights = self.weights[:, answer] - self.weights[:, rival]
        return self.by_input(self.centred(samples).mean(axis=0) * weights, self.features)

    def centred(self, samples: Samples) -> NDArray[np.float64]:
        """The inputs less their training means."""
        return design_matrix(samples, self.clinical, self.features) - self.centre


def softmax(scores: NDArray[np.float64]) -> Probabilities:
    """Rows of logits as probabilities."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


Link = Literal["softmax", "pairs", "identity"]


class QuadraticPredictor(LinearPredictor):
    """Adds p @ curvature[class] @ p to each score, where p = x @ loadings.

    That does nearly all that a Gaussian kernel would, which would have to keep every patient's row.
    """

    reach: Array
    """How far from `centre` each value may count, so that no one odd value carries the answer."""
    loadings: Array
    curvature: Array
    link: Link = "softmax"
    """From scores to outputs: for classes, for findings of two columns each, or for a score."""
    noisy_or: FiniteFloat = 0
    """The weight, in the first finding's score, of the evidence that any other finding is there."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        (columns, classes), (_, count) = self.weights.shape, self.loadings.shape
        found = (self.centre, self.reach, self.loadings, self.bias, self.curvature)
        wanted = [(columns,), (columns,), (columns, count), (classes,), (classes, count, count)]
        unpaired = self.noisy_or and (self.link != "pairs" or classes < 4)
        if unpaired or [array.shape for array in found] != wanted:
            raise ValueError("its arrays do not fit together")
        return self

    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""
        scores = self.scores(samples)
        if self.link == "pairs":
            return softmax(scores.reshape(-1, 2)).reshape(scores.shape)
        return scores if self.link == "identity" else softmax(scores)

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        """The logits."""
        centred = self.centred(samples)
        components = _times(centred, self.loadings)
        bends = np.einsum("rk,ckl,rl->rc", components, self.curvature, components)
        scores = _times(centred, self.weights) + self.bias + bends
        if self.noisy_or:
            scores[:, 1] += self.noisy_or * np.log(_hazards(scores).sum(axis=1))
        return scores

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """Each input's part in the score of `answer` over that of `rival`."""
        centred, mix = self.centred(samples), np.zeros(len(self.bias))
        mix[[answer, rival]] = 1, -1
        if self.noisy_or and mix[1]:
            hazards = _hazards(self.scores(samples)).mean(axis=0)
            mix[3::2] = mix[1] * self.noisy_or * -np.expm1(-hazards) / hazards.sum()
            mix[2::2] = -mix[3::2]
        slopes = centred @ self.loadings @ np.tensordot(mix, self.curvature, 1) @ self.loadings.T
        slopes += self.weights @ mix
        found = self.by_input((centred * slopes).mean(axis=0), self.features)
        return replace(found, slopes=self.by_input(slopes.mean(axis=0), self.features).features)

    def centred(self, samples: Samples) -> NDArray[np.float64]:
        """What could not be measured says nothing."""
        return np.nan_to_num(super().centred(samples)).clip(-self.reach, self.reach)


def _hazards(pairs: NDArray[np.float64]) -> NDArray[np.float64]:
    """-log(1 - p) for each finding but the first. For independent findings, these add up."""
    return np.logaddexp(0, pairs[:, 3::2] - pairs[:, 2::2]).clip(1e-12)


class GraphPredictor(Predictor):
    """A trained network as an ONNX graph."""

    graph: bytes
    """ONNX, from one frame's channels to a logit a class."""
    clinical: LinearPredictor | None
    """A model of the clinical columns alone, taken as independent evidence."""

    @cached_property
    def _session(self) -> Graph:
        return Graph(self.graph)

    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""
        return softmax(self.scores(samples))

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        """The logits."""
        frames = [self._session.run(picture[None]) for picture in samples.pictures or ()]
        logits = np.concatenate(frames, dtype=np.float64)
        return logits + self.clinical.scores(samples) if self.clinical else logits

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """Each input's part in the score of `answer` over that of `rival`."""
        if self.clinical:
            return self.clinical.contributions(samples, answer, rival)
        return Contributions({}, np.empty(0))

    def filled_in(self, samples: Samples) -> list[str]:
        """The clinical columns whose value is missing or was never seen."""
        return self.clinical.filled_in(samples) if self.clinical else []


class CombinedPredictor(Predictor):
    """A predictor for each finding, side by side. With `grades`, one of a score's grades."""

    parts: tuple[SerializeAsAny[Predictor] | None, ...]
    """None for a finding that could not be learnt."""
    grades: tuple[float, ...] = ()
    """The score, from 0 to 1, that each class of the one part stands for."""

    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""
        even = np.full((len(samples), 2), 0.5)
        found = np.hstack([part.probabilities(samples) if part else even for part in self.parts])
        if not self.grades:
            return found
        score = (found * self.grades).sum(axis=1)
        return np.column_stack([1 - score, score])

    def filled_in(self, samples: Samples) -> list[str]:
        """The clinical columns whose value is missing or was never seen."""
        names = (name for part in self.parts if part for name in part.filled_in(samples))
        return list(dict.fromkeys(names))

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """Each input's part in the score of `answer` over that of `rival`."""
        part, last = self.parts[answer // 2], max(len(self.grades) - 1, 1)
        if part is None:
            return Contributions({}, np.zeros(samples.values.shape[1]))
        return part.contributions(samples, answer % 2 * last, rival % 2 * last)


def _times(rows: NDArray[np.float64], matrix: Array) -> NDArray[np.float64]:
    """A row at a time, since a whole product's last digit depends on how many rows it has."""
    return (rows[:, None] @ matrix.astype(np.float64, copy=False))[:, 0]
