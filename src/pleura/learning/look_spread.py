"""The spread of a set of looks, and how far from its centre another lies."""

import numpy as np

from pleura.imaging.appearance import (
    APPEARANCE_SIZE,
    DETAIL,
    GRID,
    LAYOUT,
    TEXTURE,
    TRAITS,
    Look,
    Traits,
)
from pleura.learning.samples import Floats

# What gain, framing and anatomy do to a look. It is added to the spread of the training scans,
# so that a few patients, or one device, do not make every small difference a surprise.
LEEWAY = np.empty(APPEARANCE_SIZE)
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


def spread(looks: Look) -> tuple[Floats, Floats]:
    """The centre, and what takes a centred look to uncorrelated numbers, each aspect by itself."""
    centre = looks.mean(axis=0, dtype=np.float64)
    centred, drifts = looks - centre, DRIFT * _reframings(centre)
    covariance = centred.T @ centred / len(looks) + drifts.T @ drifts + np.diag(LEEWAY**2)
    whitening = np.zeros_like(covariance)
    for columns in ASPECTS.values():
        block = np.ix_(columns, columns)
        whitening[block] = np.linalg.inv(np.linalg.cholesky(covariance[block])).T
    return centre, whitening


def distances(looks: Look, centre: Floats, whitening: Floats) -> Floats:
    """The root mean square of those numbers, shaped (looks, aspects)."""
    squares = ((looks - centre) @ whitening) ** 2
    return np.sqrt(np.column_stack([squares[:, part].mean(axis=1) for part in ASPECTS.values()]))


def upside_down(looks: Look) -> Look:
    turned = looks.copy()
    for part in (LAYOUT, DETAIL):
        turned[:, part] = looks[:, part][:, ::-1]
    return turned


def _reframings(look: Floats) -> Floats:
    """How a look changes as its picture moves down, moves across, grows taller and grows wider."""
    changes = np.zeros((4, APPEARANCE_SIZE))
    outward = np.linspace(-1, 1, GRID)
    for part in (LAYOUT, DETAIL):
        down, across = np.gradient(look[part].reshape(GRID, GRID))
        changes[:, part] = np.reshape(
            [down, across, down * outward[:, None], across * outward], (4, -1)
        )
    return changes
