"""Percentiles of a picture."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def percentiles(values: NDArray[np.floating], percents: Sequence[float]) -> NDArray[np.float64]:
    """As `np.percentile` of finite values, and several times quicker: only sorting uses vectors.

    >>> percentiles(np.array([[4.0, 0.0], [2.0, 1.0]]), [0, 50, 100]).tolist()
    [0.0, 1.5, 4.0]
    """
    rising = np.sort(values, axis=None)
    places = np.divide(percents, 100) * (rising.size - 1)
    before = places.astype(np.intp)
    lower, upper = rising[before], rising[np.minimum(before + 1, rising.size - 1)]
    return np.asarray(lower + (upper - lower) * (places - before))
