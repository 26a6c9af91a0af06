"""How far out new patients lie, judging by held-out ones, with no class left behind.

The ill vary more than the well and are often fewer, so a limit set by all alike would refuse them.
"""

import numpy as np
from numpy.typing import ArrayLike

from pleura.learning.samples import Codes, Floats
from pleura.learning.units import count_by_class

# A class of fewer is more likely a slip of the pen, and would lift every limit.
LEAST_UNITS_A_CLASS = 3


def reach(
    distances: Floats, shares: ArrayLike, labels: Codes, units: Codes, *, room: float
) -> Floats:
    """Quantiles down the rows, with each class counting equally.

    The oddest of a few is less odd than the oddest of many, so they grow by `room` over the
    number of units in the smallest class.
    """
    weights = 1 / np.bincount(labels)[labels]
    found = np.quantile(distances, shares, axis=0, weights=weights, method="inverted_cdf")  # type: ignore[call-overload]
    sizes = count_by_class(labels, units)
    return found * (1 + room / sizes[sizes >= LEAST_UNITS_A_CLASS].min(initial=sizes.max()))
