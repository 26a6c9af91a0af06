"""Whether a scan looks like those that a model learned from."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pleura.imaging.appearance import APPEARANCE_SIZE, DETAIL, LAYOUT, TEXTURE, TRAITS, Look, Traits
from pleura.learning.picture_kind import misfit
from pleura.learning.predictor import Array, Fitted
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality

Matrix = NDArray[np.float64]
FOLDS = 5
LEEWAY = np.empty(APPEARANCE_SIZE)
LEEWAY[TRAITS] = Traits(1e3, 0.2, 0.2, 0.08, 0.08, 0.03, 0.02, 0.03, 0.04, 0.1)
LEEWAY[LAYOUT], LEEWAY[DETAIL], LEEWAY[TEXTURE] = 0.07, 0.2, 0.08


class Familiarity(Fitted):
    modality: Modality | None
    centre: Array
    whitening: Array
    limit: float = Field(gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        size = APPEARANCE_SIZE
        for values, shape in ((self.centre, (size,)), (self.whitening, (size, size))):
            if values.shape != shape or values.dtype.kind != "f" or not np.isfinite(values).all():
                raise ValueError(f"familiarity needs finite numbers shaped {shape}")
        return self

    @classmethod
    def fit(cls, looks: Look, units: Codes, modality: Modality | None, seed: int = 0) -> Self:
        names, unit = np.unique(units, return_inverse=True)
        fold = np.random.default_rng(seed).permutation(len(names))[unit] % FOLDS
        held = [
            _distances(looks[fold == one], *_spread(looks[fold != one]))
            for one in (np.unique(fold) if len(names) > 1 else ())
        ]
        limit = max(1.0, 1.2 * np.quantile(np.concatenate([[0], *held]), 0.98))
        centre, whitening = _spread(looks)
        return cls(modality=modality, centre=centre, whitening=whitening, limit=limit)

    def doubt(self, look: Look) -> str:
        if reason := misfit(look, self.modality):
            return reason
        far = _distances(look[None], self.centre, self.whitening)[0] > self.limit
        return "this looks unlike the scans that the model learned from" if far else ""


def _spread(looks: Look) -> tuple[Matrix, Matrix]:
    centre = looks.mean(axis=0, dtype=np.float64)
    centred = looks - centre
    covariance = centred.T @ centred / len(looks) + np.diag(LEEWAY**2)
    return centre, np.linalg.inv(np.linalg.cholesky(covariance)).T


def _distances(looks: Look, centre: Matrix, whitening: Matrix) -> Matrix:
    return np.asarray(np.sqrt((((looks - centre) @ whitening) ** 2).mean(axis=1)))
