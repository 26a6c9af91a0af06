"""Whether a scan looks like those that a model learned from."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from pleura.imaging.appearance import APPEARANCE_SIZE, Look
from pleura.learning.feature_spread import FeatureSpread
from pleura.learning.look_spread import ASPECTS, distances, spread, upside_down
from pleura.learning.picture_kind import REASONS, faults
from pleura.learning.predictor import Array, Fitted
from pleura.learning.reach import reach
from pleura.learning.samples import Codes, Floats
from pleura.learning.units import dealt_folds
from pleura.scans.scan import Modality

# More would not change a mean or a covariance.
MOST_LOOKS = 20_000
# A rule that more of the training scans break does not suit them.
RULE_BROKEN_BY = 0.05
QUANTILE, MARGIN = 0.98, 1.25
LEAST_LIMIT, MOST_OVER_MEDIAN = 1.1, 2.6
_UNLIKE = "this is unlike the scans that the model learned from, in its {}"
DOUBTS = (
    *map(_UNLIKE.format, ASPECTS),
    "this looks upside down beside the scans that the model learned from",
)


class Standing(NamedTuple):
    refusal: str = ""
    """Why the model should not answer for a scan. Empty if it may."""
    unusual: bool = False
    """It may answer, but too few training scans are like this one to rule out any class."""


class Familiarity(Fitted):
    """The mean and covariance of the training looks, and how far from them a scan may lie."""

    modality: Modality | None
    waived: tuple[str, ...]
    """The rules of `picture_kind` that the training scans themselves break."""
    centre: Array
    whitening: Array
    """Takes a centred look to uncorrelated numbers of unit spread, each aspect by itself."""
    limits: Array
    """For each of `DOUBTS`, the most that its measure may be."""
    outlines: FeatureSpread | None = None
    """Of the recipe's `outline_features`, which are finer than a look."""

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        size = APPEARANCE_SIZE
        shapes = {"centre": (size,), "whitening": (size, size), "limits": (len(DOUBTS),)}
        for name, shape in shapes.items():
            values = getattr(self, name)
            if values.shape != shape or values.dtype.kind != "f" or not np.isfinite(values).all():
                raise ValueError(f"{name} must be finite numbers shaped {shape}")
        if (self.limits <= 0).any():
            raise ValueError("limits must be above 0")
        return self

    @classmethod
    def fit(
        cls, looks: Look, labels: Codes, units: Codes, modality: Modality | None, seed: int = 0
    ) -> Self:
        """`looks` has a row a scan, and `units` says whose it is: a patient, or a larger group."""
        random = np.random.default_rng(seed)
        units = np.unique(units, return_inverse=True)[1]
        if len(looks) > MOST_LOOKS:
            rows = random.choice(len(looks), MOST_LOOKS, replace=False)
            looks, labels, units = looks[rows], labels[rows], units[rows]
        waived, strays = _waive(looks, units, modality)
        if not strays.all():
            looks, labels, units = looks[~strays], labels[~strays], units[~strays]
        centre, whitening = spread(looks)
        return cls(
            modality=modality,
            waived=waived,
            centre=centre.astype(np.float32),
            whitening=whitening.astype(np.float32),
            limits=_limits(looks, labels, units, random),
        )

    def standing(self, look: Look, values: NDArray[Any]) -> Standing:
        """`values` are what the recipe extracted from the scan."""
        if (doubt := self.doubt(look)) or not self.outlines:
            return Standing(doubt)
        distance = self.outlines.distances(values).min()
        if distance > self.outlines.known:
            return Standing(_UNLIKE.format("outlines"))
        return Standing(unusual=bool(distance > self.outlines.usual))

    def doubt(self, look: Look) -> str:
        """Why this look rules out an answer. Empty if it does not."""
        for fault, found in faults(look, self.modality).items():
            if found and fault not in self.waived:
                return REASONS[fault]
        (near,) = _oddness(look[None], self.centre, self.whitening) <= self.limits
        return next((doubt for doubt, fits in zip(DOUBTS, near, strict=True) if not fits), "")


def _waive(
    looks: Look, units: Codes, modality: Modality | None
) -> tuple[tuple[str, ...], NDArray[np.bool_]]:
    """The rules to drop, and the odd scans that break one of the rest."""
    waived, strays = [], np.zeros(len(looks), bool)
    for fault, found in faults(looks, modality).items():
        if found.all() or (found.mean() > RULE_BROKEN_BY and len(set(units[found])) > 1):
            waived.append(fault)
        else:
            strays |= found
    return tuple(waived), strays


def _limits(looks: Look, labels: Codes, units: Codes, random: np.random.Generator) -> Floats:
    """A little beyond where the scans of unseen units lie."""
    folds = dealt_folds(units, random)
    if not folds.any():  # One unit shows nothing of how patients differ.
        return np.full(len(DOUBTS), LEAST_LIMIT * MOST_OVER_MEDIAN)
    held = np.empty((len(looks), len(DOUBTS)))
    for fold in np.unique(folds):
        held[folds == fold] = _oddness(looks[folds == fold], *spread(looks[folds != fold]))
    median = reach(held, 0.5, labels, units, room=0)
    far = reach(held, QUANTILE, labels, units, room=1)
    # The cap keeps a few odd training scans from letting everything in.
    return np.maximum(np.minimum(MARGIN * far, MOST_OVER_MEDIAN * median), LEAST_LIMIT)


def _oddness(looks: Look, centre: Floats, whitening: Floats) -> Floats:
    """A column for each of `DOUBTS`: the distances, then how much nearer turning over brings it."""
    upright, turned = (distances(each, centre, whitening) for each in (looks, upside_down(looks)))
    return np.column_stack([upright, (upright[:, -1] + 0.1) / (turned[:, -1] + 0.1)])
