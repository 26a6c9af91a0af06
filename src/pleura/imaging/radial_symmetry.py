"""Loy and Zelinsky's fast radial symmetry transform."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import Floats, as_image

# A vote counts however weak its gradient, so rounding noise must not have one.
_LEAST_SHARE_OF_STEEPEST = 0.02


def radial_symmetry(image: ArrayLike, radii: Sequence[int]) -> Floats:
    """Positive at the middle of bright spots with one of `radii` pixels, negative for dark ones.

    For radius n, the gradient g at p adds 1 to O and |g| to M at `p + round(n g / |g|)`, and takes
    as much away at `p - round(n g / |g|)`. With |O| clipped to k, `(M / k) (|O| / k)²` is blurred
    with sigma n / 4. The result is the mean over the radii.
    """
    pixels = as_image(image)
    if len(radii) == 0 or not all(isinstance(n, int | np.integer) and n >= 1 for n in radii):
        raise ValueError(f"radii must be whole numbers of pixels, 1 or more, not {radii!r}.")
    across, down = cv2.Sobel(pixels, -1, 1, 0), cv2.Sobel(pixels, -1, 0, 1)
    steepness = np.sqrt(across * across + down * down)
    voters = np.flatnonzero(steepness > _LEAST_SHARE_OF_STEEPEST * steepness.max())
    weights = steepness.take(voters)
    directions = np.stack([down.take(voters), across.take(voters)]) / weights
    places = np.divmod(voters, pixels.shape[1])
    symmetry = np.zeros_like(pixels)
    for radius in radii:
        steps = np.rint(directions * np.float32(radius)).astype(np.intp)
        count, strength = _tally(pixels.shape, places, steps, weights)
        most = 8 if radius == 1 else 9.9
        agreement = np.minimum(np.abs(count) / most, 1)
        symmetry += cv2.GaussianBlur(strength / most * agreement**2, (0, 0), radius / 4)
    symmetry /= len(radii)
    return symmetry


def _tally(
    shape: tuple[int, ...],
    places: tuple[NDArray[np.intp], NDArray[np.intp]],
    steps: NDArray[np.intp],
    weights: Floats,
) -> tuple[Floats, Floats]:
    """The net number and net weight of votes: for, a step ahead, and against, a step behind."""
    # Votes that fall outside land in a margin, which is cheaper than sifting them out.
    margin = int(np.abs(steps).max(initial=0))
    rows, columns = (side + 2 * margin for side in shape)
    origins = (places[0] + margin) * columns + places[1] + margin
    jumps = steps[0] * columns + steps[1]
    ahead, behind = origins + jumps, origins - jumps
    inside = np.s_[margin : rows - margin, margin : columns - margin]

    def net(worth: Floats | None) -> Floats:
        gained, lost = (np.bincount(at, worth, rows * columns) for at in (ahead, behind))
        return (gained - lost).reshape(rows, columns)[inside].astype(np.float32)

    return net(None), net(weights)
