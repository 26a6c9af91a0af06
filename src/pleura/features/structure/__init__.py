"""Texture at scales that shrinking and compression leave alone, cell by cell."""

from pleura.features.structure.cells import Grid
from pleura.features.structure.maps import SIDE, structure, structure_names
from pleura.features.structure.mirroring import banded_structure, banded_structure_names

__all__ = [
    "SIDE",
    "Grid",
    "banded_structure",
    "banded_structure_names",
    "structure",
    "structure_names",
]
