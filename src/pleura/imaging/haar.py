"""The dyadic Haar wavelet pyramid."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

HAAR_BANDS = ("horizontal", "vertical", "diagonal")


def haar_details(image: NDArray[np.float32], levels: int) -> Iterator[NDArray[np.float32]]:
    """Each level's `HAAR_BANDS`, finest first, as (3, rows, columns). An odd side repeats its end.

    >>> next(haar_details(np.float32([[1, 1], [0, 0]]), 1)).ravel().tolist()
    [1.0, 0.0, 0.0]
    """
    for _ in range(levels):
        if image.shape[0] % 2 or image.shape[1] % 2:
            image = np.pad(image, [(0, side % 2) for side in image.shape], "edge")
        sums, steps = (image[::2] + image[1::2]) / 2, (image[::2] - image[1::2]) / 2
        image = sums[:, ::2] + sums[:, 1::2]
        yield np.stack(
            [
                steps[:, ::2] + steps[:, 1::2],
                sums[:, ::2] - sums[:, 1::2],
                steps[:, ::2] - steps[:, 1::2],
            ]
        )
