"""Signs drawn on a frame. Each has its own stroke and label, so colour is never needed."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.features.signs import Signs
from pleura.features.signs.grid import DEPTHS, RAYS, stretches
from pleura.imaging.resizing import grey_within, resize
from pleura.reports.encoding import Pixels

Colour = tuple[int, int, int]

SIGNS_CAUTION = "Sliding and grades are not validated on real patients."

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS: dict[str, Colour] = {
    "pleura": (240, 228, 66),
    "A-lines": (86, 180, 233),
    "B-lines": (230, 159, 0),
    "white lung": (213, 94, 0),
    "double lung point": (0, 114, 178),
    "consolidation": (204, 121, 167),
    "effusion": (0, 158, 115),
}
_M_MODE = (255, 255, 255)
_POINTS = 48
_STRIP_SHAPE = (320, 320)


def draw_signs(frame: NDArray[np.float32], signs: Signs, side: int = 640) -> Pixels:
    """An RGB picture whose longer side is `side`. B-lines are where they are in `signs.frame`.

    Each sign that `in_words` reports is drawn, and no other.
    """
    pen = _Pen(np.repeat(grey_within(frame, side)[..., None], 3, axis=2), signs)
    if signs.is_lung and signs.effusion.present:
        cells = signs.effusion.cells[:, signs.effusion.rays]
        top, bottom = cells.argmax(axis=0), DEPTHS - cells[::-1].argmax(axis=0)
        pen.box(np.flatnonzero(signs.effusion.rays), top, bottom, COLOURS["effusion"], "E")
    if not signs.assessable:
        return pen.labelled()
    line, patch = signs.pleural_line, signs.consolidation
    parts = sorted(stretches(line.seen), key=lambda part: part[0] - part[1])
    for place, (start, stop) in enumerate(parts):
        # Just above the line, so as not to hide it.
        rows = line.rows[start:stop] - line.thickness
        pen.stroke(rows, np.arange(start, stop), COLOURS["pleura"], "" if place else "pleura")
    across = np.linspace(-14, 14, _POINTS // 2) + signs.a_lines.ray
    for row in signs.a_lines.rows:
        pen.stroke(row, across.clip(0, RAYS - 1), COLOURS["A-lines"], "A", dash=(3, 5))
    if signs.b_lines.merged:
        for start, stop in stretches(signs.b_lines.white):
            rays = np.arange(start, stop)
            pen.box(rays, line.rows[rays] + 4, 0.75 * DEPTHS, COLOURS["white lung"], "W")
    for ray in signs.b_lines.rays:
        down = np.linspace(line.rows[ray] + 4, 0.85 * DEPTHS, _POINTS)
        pen.stroke(down[::-1], ray, COLOURS["B-lines"], "B", dash=(1, 2))
    if (point := signs.double_lung_point) is not None:
        pen.stroke(line.rows[point] + np.array([16, 0]), point, COLOURS["double lung point"], "D")
    if patch.present:
        rays = np.flatnonzero(patch.occupied)
        pen.box(rays, line.rows[rays], line.rows[rays] + patch.reach, COLOURS["consolidation"], "C")
    if signs.sliding:
        pen.stroke(np.array([8, 0]), signs.sliding.ray, _M_MODE, "M")
    return pen.labelled()


def m_mode_strip(signs: Signs) -> Pixels | None:
    """Depth by time on the ray marked M, following the chest wall. None without `sliding`.

    Sliding is grainy below the pleural line. Without it, flat stripes go all the way down.
    """
    if signs.sliding is None or not signs.assessable:
        return None
    strip = signs.sliding.m_mode[: max(DEPTHS // 3, int(3 * signs.pleural_line.depth))]
    strip = resize(strip / max(float(strip.max()), 1), *_STRIP_SHAPE)
    return (strip.clip(0, 1) * 255).round().astype(np.uint8)


class _Pen:
    """Draws in the rows and columns of the grid."""

    def __init__(self, picture: Pixels, signs: Signs) -> None:
        self.picture = picture
        self._fan = signs.fan.scaled_to((picture.shape[0], picture.shape[1]))
        self._scale = max(picture.shape) / 640
        self._labels: list[tuple[str, Colour, list[int]]] = []

    def stroke(
        self,
        rows: ArrayLike,
        rays: ArrayLike,
        colour: Colour,
        label: str,
        dash: tuple[int, int] | None = None,
    ) -> None:
        """`dash` is how many points are drawn, out of how many. The label is at the first."""
        down, across = self._fan.to_pixels(np.add(rows, 0.5) / DEPTHS, np.add(rays, 0.5) / RAYS)
        points = np.stack([across, down], axis=1).round().astype(np.int32)
        drawn, period = dash or (len(points), len(points))
        pieces = [points[start : start + drawn] for start in range(0, len(points), period)]
        # OpenCV draws nothing for a lone point.
        pieces = [np.vstack([piece, piece[-1:]]) for piece in pieces]
        width = max(1, round((4 if drawn == 1 else 2) * self._scale))
        for ink, extra in (((0, 0, 0), 2), (colour, 0)):
            cv2.polylines(self.picture, pieces, False, ink, width + extra, cv2.LINE_AA)
        if label:
            self._labels.append((label, colour, points[0].tolist()))

    def box(
        self, rays: NDArray[np.intp], top: ArrayLike, bottom: ArrayLike, colour: Colour, label: str
    ) -> None:
        """A closed outline between two rows on each of the rays."""
        _, upper, lower = np.broadcast_arrays(rays, top, bottom)
        outline = np.concatenate([lower, upper[::-1], lower[:1]])
        self.stroke(outline, np.concatenate([rays, rays[::-1], rays[:1]]), colour, label)

    def labelled(self) -> Pixels:
        """The finished picture. Labels go on last, so that no stroke covers one."""
        size, font = max(0.35, 0.6 * self._scale), cv2.FONT_HERSHEY_SIMPLEX
        for label, colour, (across, down) in self._labels:
            (length, height), _ = cv2.getTextSize(label, font, size, 1)
            left = max(0, min(across - length - 4, self.picture.shape[1] - length))
            base = max(height, min(down + height // 2, self.picture.shape[0] - 2))
            corners = (left - 1, base - height - 1), (left + length + 1, base + 3)
            cv2.rectangle(self.picture, *corners, (0, 0, 0), cv2.FILLED)
            cv2.putText(self.picture, label, (left, base), font, size, colour, 1, cv2.LINE_AA)
        return self.picture
