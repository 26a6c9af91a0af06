"""The two faces of a fitted method: the estimator, and the plain data that it leaves behind."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.learning.schedule import History

if TYPE_CHECKING:
    Array = NDArray[Any]
else:
    Array = np.ndarray  # pydantic checks a bare class, not a generic one


class Fitted(BaseModel):
    """Fitted values that a model file can hold: JSON types, arrays and bytes."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )


@dataclass(frozen=True)
class Contributions:
    """How much each input favours one class over another, beside an average training scan."""

    clinical: dict[str, float]
    features: NDArray[np.float64]
    """In the order of the recipe's features. Those past its end count for nothing."""


class Predictor(Fitted):
    """Predicts without scikit-learn, so that it starts quickly and outlives library upgrades."""

    @abstractmethod
    def probabilities(self, samples: Samples) -> Probabilities: ...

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
    def predictor_(self) -> Predictor: ...

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self: ...

    def predict_proba(self, samples: Samples) -> Probabilities: ...


@runtime_checkable
class RanksFeatures(Protocol):
    """An estimator that keeps its best features, and can say what other counts would give."""

    chosen_: Codes

    def predict_by_count(self, samples: Samples) -> Codes:
        """Predicted labels, shaped (counts, rows), with 1, 2, ... of the best features."""


@runtime_checkable
class HoldsOut(Protocol):
    """An estimator that has tested itself on training patients, which saves doing so again."""

    held_out_: tuple[Codes, Probabilities]
    """Training rows, and their probabilities from a fit that had not learnt them."""


@runtime_checkable
class WeighsSources(Protocol):
    shares_: dict[str, float]
    """How much each source of evidence counts. They add up to 1."""


@runtime_checkable
class LearnsInEpochs(Protocol):
    history_: History
