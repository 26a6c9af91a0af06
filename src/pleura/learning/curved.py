"""A fitted linear classifier with a bend: products of a few principal components."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from pleura.learning.linear import LinearPredictor
from pleura.learning.predictor import Array, Contributions
from pleura.learning.samples import Samples


class CurvedPredictor(LinearPredictor):
    """Adds p @ curvature[class] @ p to each score, where p = x @ loadings.

    That does nearly all that a Gaussian kernel would, which would have to keep every patient's row.
    """

    reach: Array
    """How far from `centre` each value may count, so that no one odd value carries the answer."""
    loadings: Array
    curvature: Array

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        (columns, classes), (_, count) = self.weights.shape, self.loadings.shape
        found = (self.centre, self.reach, self.loadings, self.bias, self.curvature)
        wanted = [(columns,), (columns,), (columns, count), (classes,), (classes, count, count)]
        if [array.shape for array in found] != wanted:
            raise ValueError("its arrays do not fit together")
        return self

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        components = np.einsum("rf,fk->rk", self.centred(samples), self.loadings)
        bends = np.einsum("rk,ckl,rl->rc", components, self.curvature, components)
        return super().scores(samples) + bends

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        centred, bend = self.centred(samples), self.curvature[answer] - self.curvature[rival]
        slopes = centred @ self.loadings @ bend @ self.loadings.T
        slopes += self.weights[:, answer] - self.weights[:, rival]
        return self.by_input((centred * slopes).mean(axis=0), self.features)

    def centred(self, samples: Samples) -> NDArray[np.float64]:
        """What could not be measured says nothing."""
        return np.nan_to_num(super().centred(samples)).clip(-self.reach, self.reach)
