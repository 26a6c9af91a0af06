"""An ultrasound picture's fan: finding it, unwrapping it to depth by ray, and the way back."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import Floats, Mask
from pleura.imaging.intensity import percentiles
from pleura.imaging.resizing import resize

# A linear probe is a fan whose apex is this many picture sizes away.
_PARALLEL_FROM = 1e5

_SIDE = 256
_LIT_SHARE = 0.02
# Tangents of the half-angles of real fans: from 7 to 52 degrees.
_SLOPES = (0.12, 1.3)
_ON_EDGE_WITHIN = 1.25
_LEAST_EDGE_ROWS = 0.08
# Bright skin lights the pixel above it too.
_BLUR = 0.5
_LEAST_BEND, _MOST_BEND = 0.45, 1.6
_PATCHES = 10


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

    def to_pixels(
        self, depth: ArrayLike, ray: ArrayLike
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The rows and columns of places in the fan."""
        radius = self.radii[0] + np.asarray(depth, float) * self.length
        angle = self.angles[0] + np.asarray(ray, float) * (self.angles[1] - self.angles[0])
        return self.apex[0] + radius * np.cos(angle), self.apex[1] + radius * np.sin(angle)

    def area(self, shape: tuple[int, ...]) -> Mask:
        """The pixels that lie in the fan, in a copy of the picture of this shape."""
        rays = np.linspace(0, 1, 33)
        edge = self.scaled_to((shape[0], shape[1])).to_pixels([[0], [1]], [rays, rays[::-1]])
        corners = np.stack(edge[::-1], axis=-1).reshape(-1, 2).round().astype(np.int32)
        return np.asarray(cv2.fillPoly(np.zeros(shape, np.uint8), [corners], [1]), bool)

    def in_picture(self, rows: int, columns: int) -> Mask:
        """Which cells of an unwrapped frame the picture holds."""
        down, across = self.to_pixels(centres(rows)[:, None], centres(columns))
        height, width = self.shape
        return (down >= -0.5) & (down <= height - 0.5) & (across >= -0.5) & (across <= width - 0.5)

    def unwrap(self, frame: Floats, rows: int, columns: int) -> Floats:
        """A frame, or a stack, as `rows` depths by `columns` rays; 0 where the picture is cut off.

        The frame may be a resized copy of the picture.
        """
        fan = self.scaled_to(frame.shape[-2:])
        down, across = (
            place.astype(np.float32)
            for place in fan.to_pixels(centres(rows)[:, None], centres(columns))
        )
        inside = self.in_picture(rows, columns)
        # Speckle would alias where a cell spans several pixels.
        sigma_across, sigma_down = (
            0.5 * np.sqrt(max(step**2 - 1, 0.01))
            for step in (fan.width_at(0.3) / columns, fan.length / rows)
        )
        flat = []
        for picture in frame.reshape(-1, *fan.shape):
            smooth = cv2.GaussianBlur(picture, (0, 0), sigma_across, sigmaY=sigma_down)
            flat.append(cv2.remap(smooth, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
        return (np.array(flat, np.float32) * inside).reshape(*frame.shape[:-2], rows, columns)


def centres(count: int) -> NDArray[np.float64]:
    """The depth of each row, or the ray of each column, of an unwrapped frame."""
    return (np.arange(count) + 0.5) / count


class _Edge(NamedTuple):
    """A straight side, which is `offset + slope * row` columns out from the picture's left."""

    rows: int
    slope: float
    offset: float


def fit_fan(picture: Floats) -> Fan:
    """The fan of a frame, or better of a clip's mean: from its edges, or else from its grain."""
    rows, columns = (max(8, round(side * _SIDE / max(picture.shape))) for side in picture.shape)
    small = resize(picture, rows, columns)
    lit = _lit_area(small)
    fan = _slanted(lit) or _edgeless(small, lit)
    return fan.scaled_to((picture.shape[0], picture.shape[1]))


def _lit_area(picture: Floats) -> Mask:
    """Tissue, without the background and the text and scales that stand in it."""
    black, white = percentiles(picture, [2, 99])
    rim = np.concatenate([picture[0], picture[:, 0], picture[:, -1]])
    # Some scanners' background is a flat grey, lighter than their darkest tissue.
    levels = np.bincount((rim * 255).round().astype(int).clip(0))
    if levels.max() > 0.2 * rim.size and levels.argmax() / 255 < 0.25 * white:
        black = levels.argmax() / 255
    lit = (np.abs(picture - black) > max(_LIT_SHARE * (white - black), 1.2 / 255)).view(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    count, parts, stats, _ = cv2.connectedComponentsWithStats(solid)
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    if areas.max() < 0.01 * picture.size:
        return np.ones(picture.shape, bool)
    return np.asarray((areas >= 0.15 * areas.max())[parts])


def _slanted(lit: Mask) -> Fan | None:
    last = lit.shape[1] - 1
    left, right = _left_edge(lit), _left_edge(lit[:, ::-1])
    best = max(left, right)
    if best.rows < _LEAST_EDGE_ROWS * lit.shape[0] or -best.slope < _SLOPES[0]:
        return None
    down, across = np.nonzero(lit)
    if min(left, right).rows < 0.4 * best.rows or abs(left.slope - right.slope) > 0.15:
        # A shadow or a crop hides one side. Fans are symmetric: slide its mirror image up to
        # the tissue.
        left, right = (
            best._replace(offset=float(np.percentile(out - best.slope * down, 0.05)))
            for out in (across, last - across)
        )
    row = (last - left.offset - right.offset) / (left.slope + right.slope)
    column = left.offset + left.slope * row
    radius = np.hypot(down - row, across - column)
    near, far = percentiles(radius, [0.05, 99.9])
    return Fan(
        shape=(lit.shape[0], lit.shape[1]),
        apex=(row, column),
        angles=(float(np.arctan(left.slope)), float(np.arctan(-right.slope))),
        radii=(float(near) + _BLUR, float(far) + 0.5),
    )


def _left_edge(lit: Mask) -> _Edge:
    """Of the lines that touch the tissue from the left, the one that runs along most of it."""
    rows = np.flatnonzero(lit.any(axis=1))
    starts = lit[rows].argmax(axis=1)
    slopes = -np.arange(0, _SLOPES[1], 0.01)
    offsets = starts - slopes[:, None] * rows
    touching = np.percentile(offsets, 3, axis=1, keepdims=True)
    # Where tissue meets the side of the picture, the edge is the crop's and not the fan's.
    on_edge = (np.abs(offsets - touching - 0.5) < _ON_EDGE_WITHIN) & (starts > 1)
    # A crop with a black border has upright sides too, so a slanted edge of some length wins.
    weights = np.where(-slopes < _SLOPES[0], 0.25, 1)
    chosen = on_edge[np.argmax(on_edge.sum(axis=1) * weights)]
    if chosen.sum() < 4:
        return _Edge(0, 0, 0)
    slope, offset = np.polyfit(rows[chosen], starts[chosen], 1)
    return _Edge(int(chosen.sum()), float(slope), float(offset))


def _edgeless(picture: Floats, lit: Mask) -> Fan:
    """A linear probe's picture, or a crop from within a fan."""
    left, top, width, height = cv2.boundingRect(lit.view(np.uint8))
    shape, bottom = (lit.shape[0], lit.shape[1]), top + height - 0.5
    bend = _bend_of_grain(picture[top + height // 4 : top + height, left : left + width], height)
    if bend < _LEAST_BEND:
        return Fan.linear(shape, (top + _BLUR, bottom), (left - 0.5, left + width - 0.5))
    near = height / bend - height / 4
    half = float(np.arctan2(width / 2, near + height / 4))
    return Fan(
        shape=shape,
        apex=(top - near, left + (width - 1) / 2),
        angles=(-half, half),
        radii=(near, near + height),
    )


def _bend_of_grain(deep: Floats, unit: float) -> float:
    """The curvature, in 1 / `unit`, of the arcs along which speckle is drawn out at the top."""
    if min(deep.shape) < _PATCHES:
        return 0
    down, across = np.gradient(cv2.GaussianBlur(deep, (0, 0), 1))
    level, slanted, energy = (
        cv2.resize(product, (_PATCHES, _PATCHES), interpolation=cv2.INTER_AREA)
        for product in (down**2 - across**2, 2 * down * across, down**2 + across**2)
    )
    rows = centres(_PATCHES)[:, None] * deep.shape[0] / unit
    columns = (centres(_PATCHES) - 0.5) * deep.shape[1] / unit
    bends = np.linspace(0, _MOST_BEND, 17)[:, None, None]
    twice = 2 * np.arctan2(bends * columns, 1 + bends * rows)
    along = np.abs(level * np.cos(twice) + slanted * np.sin(twice))
    agreement = (along / (energy + 0.2 * np.mean(energy) + 1e-12)).mean(axis=(1, 2))
    return float(bends.flat[agreement.argmax()]) if agreement.max() > agreement[0] + 0.004 else 0
