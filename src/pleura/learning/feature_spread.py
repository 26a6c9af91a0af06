"""How far a scan's features lie from the training scans', beyond the usual ways they vary."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pleura.learning.predictor import Array, Fitted
from pleura.learning.reach import reach
from pleura.learning.samples import Codes, Floats, Samples
from pleura.learning.units import dealt_folds

LEAST_UNITS = 10
# More would not change a mean or an axis.
MOST_SCANS = 2_000
# These take up framing and build. More would also take up what sets other people apart.
MOST_AXES = 3
# The shares of new patients' scans that should lie within each limit.
USUAL, KNOWN = 0.96, 0.99
ROOM_FOR_FEW = 3

Rows = NDArray[np.float32]


class FeatureSpread(Fitted):
    features: Array
    centre: Array
    scale: Array
    axes: Array
    """Shaped (features, axes), for standardised features."""
    usual: float = Field(ge=0)
    known: float = Field(ge=0)
    """A scan whose nearest frame lies beyond `usual` is unusual, and beyond this unknown."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        shapes = {self.features.shape, self.centre.shape, self.scale.shape, self.axes.shape[:-1]}
        if len(shapes) > 1 or self.features.ndim != 1 or not (self.scale > 0).all():
            raise ValueError("its arrays do not fit together")
        return self

    @classmethod
    def fit(
        cls, samples: Samples, features: Codes, labels: Codes, units: Codes, seed: int
    ) -> Self | None:
        """`units` says whose each row is. None if they are too few to show how patients differ."""
        random = np.random.default_rng(seed)
        scans = random.permutation(np.unique(samples.scans))[:MOST_SCANS]
        rows = np.flatnonzero(np.isin(samples.scans, scans))
        distinct, units = np.unique(units[rows], return_inverse=True)
        if not len(features) or len(distinct) < LEAST_UNITS:
            return None
        versions = np.stack(
            [one[np.ix_(rows, features)] for one in (samples.values, *samples.copies)]
        )
        axes = min(MOST_AXES, len(distinct) // LEAST_UNITS)

        folds, held = dealt_folds(units, random), np.empty(versions.shape[:2])
        for fold in np.unique(folds):
            fitted = _spread(versions[:, folds != fold], axes, seed)
            held[:, folds == fold] = _distances(versions[:, folds == fold], *fitted)
        starts = np.flatnonzero(np.diff(samples.scans[rows], prepend=-1))
        by_scan = np.minimum.reduceat(held, starts, axis=1).ravel()
        whose = (np.tile(one[starts], len(versions)) for one in (labels[rows], units))
        usual, known = reach(by_scan, (USUAL, KNOWN), *whose, room=ROOM_FOR_FEW)
        centre, scale, loadings = _spread(versions, axes, seed)
        return cls(
            features=features.astype(np.int32),
            centre=centre,
            scale=scale,
            axes=loadings,
            usual=usual,
            known=known,
        )

    def distances(self, values: Rows) -> Floats:
        return _distances(values[:, self.features], self.centre, self.scale, self.axes)


def _spread(versions: Rows, axes: int, seed: int) -> tuple[Rows, Rows, Rows]:
    from sklearn.utils.extmath import randomized_svd

    values = versions.reshape(-1, versions.shape[-1])
    centre, scale = values.mean(axis=0), values.std(axis=0)
    # A feature that hardly varies, as in a black corner, must not decide alone.
    scale = np.maximum(scale, max(scale.mean() / 10, np.float32(1e-6)))
    loadings = randomized_svd((values - centre) / scale, axes, n_iter=2, random_state=seed)[2]
    return centre, scale, loadings.T


def _distances(values: Rows, centre: Rows, scale: Rows, axes: Rows) -> Floats:
    """The root mean square of the standardised features, less their part along the axes."""
    standard = (values - centre) / scale
    return np.sqrt(np.mean((standard - standard @ axes @ axes.T) ** 2, axis=-1, dtype=np.float64))
