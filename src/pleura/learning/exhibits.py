"""What a recipe may ask the report to draw. These are data; the report does the drawing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.learning.samples import Codes


@dataclass(frozen=True, kw_only=True)
class Scatter:
    """A point for each row of the samples, coloured by its class."""

    title: str
    caption: str
    axes: tuple[str, str]
    points: NDArray[np.floating]
    clusters: Codes | None = None


@dataclass(frozen=True)
class Branch:
    """A question with its branches for yes and no, or an answer with none."""

    text: str
    yes: "Branch | None" = None
    no: "Branch | None" = None


@dataclass(frozen=True, kw_only=True)
class Tree:
    """A decision tree to draw."""

    title: str
    caption: str
    root: Branch


Exhibit = Scatter | Tree
