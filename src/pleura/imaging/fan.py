"""An ultrasound picture as depth by ray, and the way back to pixels."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]

# A linear probe is a fan whose apex is this many picture sizes away.
_PARALLEL_FROM = 1e5


@dataclass(frozen=True, kw_only=True)
class Fan:
    """Rays from an apex, in the pixels of a picture of `shape`. Parts may lie outside it.

    A place in the fan is a depth, from 0 at the probe to 1, and a ray, from 0 at the left to 1.
    """

    shape: tuple[int, int]
    apex: tuple[float, float]
    """Row and column."""
    angles: tuple[float, float]
    """Of the left and right edges, in radians from straight down."""
    radii: tuple[float, float]
    """From the apex to the probe's face, and to the greatest depth."""

    @classmethod
    def linear(
        cls, shape: tuple[int, int], rows: tuple[float, float], columns: tuple[float, float]
    ) -> Self:
        """Parallel rays that fill a rectangle, given by its first and last row and column."""
        far = _PARALLEL_FROM * max(shape)
        half = (columns[1] - columns[0]) / 2
        return cls(
            shape=shape,
            apex=(rows[0] - far, columns[0] + half),
            angles=(-half / far, half / far),
            radii=(far, far + rows[1] - rows[0]),
        )

    @property
    def probe(self) -> str:
        """`linear`, `convex` or `sector`."""
        if self.angles[1] - self.angles[0] < 0.01:
            return "linear"
        return "sector" if self.radii[0] < 0.12 * self.radii[1] else "convex"

    @property
    def length(self) -> float:
        """Of a ray, in pixels."""
        return self.radii[1] - self.radii[0]

    def width_at(self, depth: float) -> float:
        """Along the arc at this depth, in pixels."""
        return (self.radii[0] + depth * self.length) * (self.angles[1] - self.angles[0])

    def scaled_to(self, shape: tuple[int, int]) -> "Fan":
        """The same fan in a resized copy of the picture."""
        scale = max(shape) / max(self.shape)
        return Fan(
            shape=shape,
            apex=((self.apex[0] + 0.5) * scale - 0.5, (self.apex[1] + 0.5) * scale - 0.5),
            angles=self.angles,
            radii=(self.radii[0] * scale, self.radii[1] * scale),
        )

    def to_pixels(self, depth: ArrayLike, ray: ArrayLike) -> tuple[Floats, Floats]:
        """The rows and columns of places in the fan."""
        radius = self.radii[0] + np.asarray(depth, float) * self.length
        angle = self.angles[0] + np.asarray(ray, float) * (self.angles[1] - self.angles[0])
        return self.apex[0] + radius * np.cos(angle), self.apex[1] + radius * np.sin(angle)

    def area(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """The pixels that lie in the fan, in a copy of the picture of this shape."""
        rays = np.linspace(0, 1, 33)
        edge = self.scaled_to((shape[0], shape[1])).to_pixels([[0], [1]], [rays, rays[::-1]])
        corners = np.stack(edge[::-1], axis=-1).reshape(-1, 2).round().astype(np.int32)
        return np.asarray(cv2.fillPoly(np.zeros(shape, np.uint8), [corners], [1]), bool)

    def in_picture(self, rows: int, columns: int) -> NDArray[np.bool_]:
        """Which cells of an unwrapped frame the picture holds."""
        down, across = self.to_pixels(centres(rows)[:, None], centres(columns))
        height, width = self.shape
        return (down >= -0.5) & (down <= height - 0.5) & (across >= -0.5) & (across <= width - 0.5)

    def unwrap(self, frame: NDArray[np.float32], rows: int, columns: int) -> NDArray[np.float32]:
        """A frame, or a stack, as `rows` depths by `columns` rays; 0 where the picture is cut off.

        The frame may be a resized copy of the picture.
        """
        fan = self.scaled_to(frame.shape[-2:])
        down, across = (
            place.astype(np.float32)
            for place in fan.to_pixels(centres(rows)[:, None], centres(columns))
        )
        held = self.in_picture(rows, columns)
        # Speckle would alias where a cell spans several pixels.
        sigma_across, sigma_down = (
            0.5 * np.sqrt(max(step**2 - 1, 0.01))
            for step in (fan.width_at(0.3) / columns, fan.length / rows)
        )
        flat = []
        for picture in frame.reshape(-1, *fan.shape):
            smooth = cv2.GaussianBlur(picture, (0, 0), sigma_across, sigmaY=sigma_down)
            flat.append(cv2.remap(smooth, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
        return (np.array(flat, np.float32) * held).reshape(*frame.shape[:-2], rows, columns)


def centres(count: int) -> Floats:
    """The depth of each row, or the ray of each column, of an unwrapped frame."""
    return (np.arange(count) + 0.5) / count
