"""Out-of-distribution detection: whether a scan is like those that a model learned from."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from pleura.errors import Message
from pleura.imaging.descriptor import (
    DESCRIPTOR_SIZE,
    DETAIL,
    GRID,
    LAYOUT,
    TEXTURE,
    TRAITS,
    Descriptor,
    Traits,
)
from pleura.learning.folds import count_by_class
from pleura.learning.predictors import Array, Fitted
from pleura.learning.samples import Codes, Floats, Samples, starts_of
from pleura.scans.scan import Modality
from pleura.uncertainty.modality_rules import REASONS, faults

FOLDS = 5
# A class of fewer patients is probably a typing mistake, and would raise every limit.
LEAST_UNITS_A_CLASS = 3


def _class_quantiles(
    distances: Floats, shares: ArrayLike, labels: Codes, units: Codes, *, room: float
) -> Floats:
    """Quantiles down the rows. Each class counts equally, since the ill vary more and are fewer.

    A small sample underestimates a high quantile, so each is raised by the share `room` divided by
    the number of units in the smallest class.
    """
    weights = 1 / np.bincount(labels)[labels]
    found = np.quantile(distances, shares, axis=0, weights=weights, method="inverted_cdf")  # type: ignore[call-overload]
    sizes = count_by_class(labels, units)
    return found * (1 + room / sizes[sizes >= LEAST_UNITS_A_CLASS].min(initial=sizes.max()))


# What gain, framing and anatomy do to a descriptor. It is added to the training scans' spread,
# so that a few patients, or one device, do not make every small difference a surprise.
LEEWAY = np.empty(DESCRIPTOR_SIZE)
LEEWAY[LAYOUT], LEEWAY[DETAIL], LEEWAY[TEXTURE] = 0.07, 0.2, 0.08
LEEWAY[TRAITS] = Traits(
    colour=1,
    filled=0.2,
    contrast=0.2,
    brightness=0.08,
    flat=0.08,
    paper=0.03,
    edges=0.02,
    grain=0.03,
    layering=0.04,
    symmetry=0.1,
    hollow=0.06,
    plateau=0.06,
)
# Each is judged apart, so that being usual in one cannot make up for being odd in another.
ASPECTS = {"greys and texture": np.r_[TRAITS, TEXTURE], "layout": np.r_[LAYOUT, DETAIL]}
# The usual drift of the framing, in cells.
DRIFT = 0.4


def _whitening(descriptors: Descriptor) -> tuple[Floats, Floats]:
    """The centre, and what takes a centred descriptor to uncorrelated numbers, by aspect."""
    centre = descriptors.mean(axis=0, dtype=np.float64)
    centred, drifts = descriptors - centre, DRIFT * _reframings(centre)
    covariance = centred.T @ centred / len(descriptors) + drifts.T @ drifts + np.diag(LEEWAY**2)
    whitening = np.zeros_like(covariance)
    for columns in ASPECTS.values():
        block = np.ix_(columns, columns)
        whitening[block] = np.linalg.inv(np.linalg.cholesky(covariance[block])).T
    return centre, whitening


def _mahalanobis(descriptors: Descriptor, centre: Floats, whitening: Floats) -> Floats:
    """The root mean square of those numbers, shaped (descriptors, aspects)."""
    squares = ((descriptors - centre) @ whitening) ** 2
    return np.sqrt(np.column_stack([squares[:, part].mean(axis=1) for part in ASPECTS.values()]))


def _upside_down(descriptors: Descriptor) -> Descriptor:
    turned = descriptors.copy()
    for part in (LAYOUT, DETAIL):
        turned[:, part] = descriptors[:, part][:, ::-1]
    return turned


def _reframings(descriptor: Floats) -> Floats:
    """How a descriptor changes as its picture moves down or across, or grows taller or wider."""
    changes = np.zeros((4, DESCRIPTOR_SIZE))
    outward = np.linspace(-1, 1, GRID)
    for part in (LAYOUT, DETAIL):
        down, across = np.gradient(descriptor[part].reshape(GRID, GRID))
        changes[:, part] = np.reshape(
            [down, across, down * outward[:, None], across * outward], (4, -1)
        )
    return changes


LEAST_UNITS = 10
# More would not change a mean or an axis.
MOST_SCANS = 2_000
# These take up framing and build. More would also take up what sets other people apart.
MOST_AXES = 3
# The shares of new patients' scans that should lie within each limit.
USUAL, KNOWN = 0.96, 0.99
ROOM_FOR_FEW = 3

Rows = NDArray[np.float32]


class ReconstructionError(Fitted):
    """How far a scan's features lie from the training scans' first principal components."""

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
        scans = random.permutation(np.unique(samples.scans))
        plain = ~np.isin(scans, samples.scans[samples.originals[len(samples) :]])
        scans = scans[np.argsort(plain, kind="stable")[:MOST_SCANS]]
        rows = np.flatnonzero(np.isin(samples.scans, scans))
        distinct, units = np.unique(units[rows], return_inverse=True)
        if not len(features) or len(distinct) < LEAST_UNITS:
            return None
        samples = samples[rows]
        versions, originals = samples.augmented(features), samples.originals
        axes = min(MOST_AXES, len(distinct) // LEAST_UNITS)

        folds, held = _random_folds(units, random)[originals], np.empty(len(versions))
        for fold in np.unique(folds):
            fitted = _spread(versions[folds != fold], axes, seed)
            held[folds == fold] = _distances(versions[folds == fold], *fitted)
        starts = np.flatnonzero(np.isin(originals, starts_of(samples.scans)))
        # However few scans were augmented, each augmentation counts as much as the plain scans.
        augmented = max(int((~plain).sum()), 1)
        times = np.where(starts < len(rows), 1, max(round(len(scans) / augmented), 1))
        by_scan = np.minimum.reduceat(held, starts).repeat(times)
        whose = (one[originals[starts]].repeat(times) for one in (labels[rows], units))
        usual, known = _class_quantiles(by_scan, (USUAL, KNOWN), *whose, room=ROOM_FOR_FEW)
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
        """One for each frame."""
        return _distances(values[:, self.features], self.centre, self.scale, self.axes)


def _spread(values: Rows, axes: int, seed: int) -> tuple[Rows, Rows, Rows]:
    from sklearn.utils.extmath import randomized_svd

    centre, scale = values.mean(axis=0), values.std(axis=0)
    # A feature that hardly varies, as in a black corner, must not decide alone.
    scale = np.maximum(scale, max(scale.mean() / 10, np.float32(1e-6)))
    loadings = randomized_svd((values - centre) / scale, axes, n_iter=2, random_state=seed)[2]
    return centre, scale, loadings.T


def _distances(values: Rows, centre: Rows, scale: Rows, axes: Rows) -> Floats:
    """The root mean square of the standardised features, less their part along the axes."""
    standard = (values - centre) / scale
    return np.sqrt(np.mean((standard - standard @ axes @ axes.T) ** 2, axis=-1, dtype=np.float64))


# More would not change a mean or a covariance.
MOST_DESCRIPTORS = 20_000
# A rule that more of the training scans break does not suit them.
RULE_BROKEN_BY = 0.05
QUANTILE, MARGIN = 0.98, 1.25
LEAST_LIMIT, MOST_OVER_MEDIAN = 1.1, 2.6
_UNLIKE = "this is unlike the scans that the model learned from, in its "
UNLIKE_IN_FEATURES = Message("unlike_in_outlines", _UNLIKE + "outlines")
REFUSALS = (
    Message("unlike_in_texture", _UNLIKE + "greys and texture"),
    Message("unlike_in_layout", _UNLIKE + "layout"),
    Message("upside_down", "this looks upside down beside the scans that the model learned from"),
)


class Novelty(NamedTuple):
    """How one scan stands beside the training scans."""

    refusal: str = ""
    """Why the model should not answer for a scan. Empty if it may."""
    unusual: bool = False
    """It may answer, but too few training scans are like this one to rule out any class."""


class Detector(Fitted):
    """Tells which scans a model should refuse, and which it should not be sure of."""

    reconstruction_error: ReconstructionError | None = Field(None, alias="outlines")
    """Of the recipe's `ood_features`, which are finer than a descriptor."""

    @classmethod
    @abstractmethod
    def fit(
        cls, descriptors: Descriptor, labels: Codes, units: Codes, modality: Modality, seed: int
    ) -> Self:
        """`descriptors` has a row a scan, and `units` says whose it is."""

    @staticmethod
    @abstractmethod
    def misfits(descriptors: Descriptor, modality: Modality) -> NDArray[np.bool_]:
        """Which pictures are surely of the wrong kind."""

    @abstractmethod
    def novelty(self, descriptor: Descriptor, values: NDArray[Any]) -> Novelty:
        """`values` are what the recipe extracted from the scan."""


class OutOfDistributionDetector(Detector):
    """The mean and covariance of the training descriptors, and how far from them a scan may lie."""

    modality: Modality | None
    waived: tuple[str, ...]
    """The rules of `modality_rules` that the training scans themselves break."""
    centre: Array
    whitening: Array
    """Takes a centred descriptor to uncorrelated numbers of unit spread, each aspect by itself."""
    limits: Array
    """For each of `REFUSALS`, the most that its measure may be."""

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        size = DESCRIPTOR_SIZE
        shapes = {"centre": (size,), "whitening": (size, size), "limits": (len(REFUSALS),)}
        for name, shape in shapes.items():
            values = getattr(self, name)
            if values.shape != shape or values.dtype.kind != "f" or not np.isfinite(values).all():
                raise ValueError(f"{name} must be finite numbers shaped {shape}")
        if (self.limits <= 0).any():
            raise ValueError("limits must be above 0")
        return self

    @classmethod
    def fit(
        cls,
        descriptors: Descriptor,
        labels: Codes,
        units: Codes,
        modality: Modality | None,
        seed: int = 0,
    ) -> Self:
        """`descriptors` has a row a scan, and `units` says whose it is."""
        random = np.random.default_rng(seed)
        units = np.unique(units, return_inverse=True)[1]
        if len(descriptors) > MOST_DESCRIPTORS:
            rows = random.choice(len(descriptors), MOST_DESCRIPTORS, replace=False)
            descriptors, labels, units = descriptors[rows], labels[rows], units[rows]
        waived, strays = _waive(descriptors, units, modality)
        if not strays.all():
            descriptors, labels, units = descriptors[~strays], labels[~strays], units[~strays]
        centre, whitening = _whitening(descriptors)
        return cls(
            modality=modality,
            waived=waived,
            centre=centre.astype(np.float32),
            whitening=whitening.astype(np.float32),
            limits=_limits(descriptors, labels, units, random),
        )

    @staticmethod
    def misfits(descriptors: Descriptor, modality: Modality) -> NDArray[np.bool_]:
        """Which pictures are surely not of this modality."""
        return np.logical_or.reduce(list(faults(descriptors, modality).values()))

    def novelty(self, descriptor: Descriptor, values: NDArray[Any]) -> Novelty:
        """`values` are what the recipe extracted from the scan."""
        if (reason := self.refusal(descriptor)) or not self.reconstruction_error:
            return Novelty(reason)
        distance = self.reconstruction_error.distances(values).min()
        if distance > self.reconstruction_error.known:
            return Novelty(UNLIKE_IN_FEATURES)
        return Novelty(unusual=bool(distance > self.reconstruction_error.usual))

    def refusal(self, descriptor: Descriptor) -> str:
        """Why this descriptor rules out an answer. Empty if it does not."""
        for fault, found in faults(descriptor, self.modality).items():
            if found and fault not in self.waived:
                return REASONS[fault]
        (near,) = _novelty_scores(descriptor[None], self.centre, self.whitening) <= self.limits
        return next((reason for reason, fits in zip(REFUSALS, near, strict=True) if not fits), "")


def _waive(
    descriptors: Descriptor, units: Codes, modality: Modality | None
) -> tuple[tuple[str, ...], NDArray[np.bool_]]:
    """The rules to drop, and the odd scans that break one of the rest."""
    waived, strays = [], np.zeros(len(descriptors), bool)
    for fault, found in faults(descriptors, modality).items():
        if found.all() or (found.mean() > RULE_BROKEN_BY and len(set(units[found])) > 1):
            waived.append(fault)
        else:
            strays |= found
    return tuple(waived), strays


def _limits(
    descriptors: Descriptor, labels: Codes, units: Codes, random: np.random.Generator
) -> Floats:
    """A little beyond where the scans of unseen units lie."""
    folds = _random_folds(units, random)
    if not folds.any():  # One unit shows nothing of how patients differ.
        return np.full(len(REFUSALS), LEAST_LIMIT * MOST_OVER_MEDIAN)
    held = np.empty((len(descriptors), len(REFUSALS)))
    for fold in np.unique(folds):
        held[folds == fold] = _novelty_scores(
            descriptors[folds == fold], *_whitening(descriptors[folds != fold])
        )
    median = _class_quantiles(held, 0.5, labels, units, room=0)
    far = _class_quantiles(held, QUANTILE, labels, units, room=1)
    # The cap keeps a few odd training scans from letting everything in.
    return np.maximum(np.minimum(MARGIN * far, MOST_OVER_MEDIAN * median), LEAST_LIMIT)


def _novelty_scores(descriptors: Descriptor, centre: Floats, whitening: Floats) -> Floats:
    """A column for each of `REFUSALS`: both distances, then how much nearer it is upside down."""
    upright, turned = (
        _mahalanobis(each, centre, whitening) for each in (descriptors, _upside_down(descriptors))
    )
    return np.column_stack([upright, (upright[:, -1] + 0.1) / (turned[:, -1] + 0.1)])


def _random_folds(units: Codes, random: np.random.Generator) -> Codes:
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    return random.permutation(len(distinct))[unit_of_row] % FOLDS
