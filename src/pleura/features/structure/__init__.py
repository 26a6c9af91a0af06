"""Texture at scales that shrinking and compression leave alone, cell by cell."""

from pleura.features.structure.cells import Grid
from pleura.features.structure.maps import SIDE, structure, structure_names

__all__ = ["SIDE", "Grid", "structure", "structure_names"]
