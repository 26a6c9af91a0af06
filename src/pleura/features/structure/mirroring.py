"""Texture that is the same for a picture and its mirror image, without measuring both."""

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pleura.features.structure.cells import Grid
from pleura.features.structure.maps import structure, structure_names
from pleura.scans.scan import Picture


def banded_structure(picture: Picture, bands: int) -> NDArray[np.float32]:
    """In bands that span the picture, with each direction and its mirror image as one feature."""
    return structure(picture, Grid(bands, 1))[_pairs(bands)].mean(axis=1)


def banded_structure_names(bands: int) -> list[str]:
    """Each is named after the first of its two directions."""
    names = list(structure_names(Grid(bands, 1)))
    return [names[first] for first, _ in _pairs(bands)]


@cache
def _pairs(bands: int) -> NDArray[np.intp]:
    places = {name: place for place, name in enumerate(structure_names(Grid(bands, 1)))}
    pairs = np.array([(place, places[_mirrored(name)]) for name, place in places.items()])
    return pairs[pairs[:, 0] <= pairs[:, 1]]


def _mirrored(name: str) -> str:
    """An edge climbs one way. A line runs both.

    >>> _mirrored("fine_edges.0deg.r1c1"), _mirrored("fine_mottle.0deg_45deg.r1c1")
    ('fine_edges.180deg.r1c1', 'fine_mottle.0deg_135deg.r1c1')
    """
    turn = 360 if "_edges." in name else 180
    return re.sub(r"\d+(?=deg)", lambda angle: str((180 - int(angle[0])) % turn), name)
