"""Lung sliding: with the chest wall held still, the pleural line and the lung go on changing."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from pleura.features.signs.grid import DEPTHS, RAYS
from pleura.features.signs.pleural_line import PleuralLine
from pleura.imaging.filters import TINY, blur, saturating, smooth
from pleura.scans.scan import Frames, Picture

_LAG_SECONDS = 0.2
# Below the pleural line. The line itself looks the same wherever it slides to.
_LUNG_ROWS = (2, 14)
_DEEP_ROWS = (60, 72)
# The furthest that the probe is followed between two frames, in rows and columns.
_PLAY = (4, 12)
_CLEAR_FROM = 0.07
_SOFTNESS = 0.02


@dataclass(frozen=True, kw_only=True)
class Sliding:
    """How the speckle changes below and above the pleural line."""

    lung_change: float
    wall_change: float
    """One less the correlation of the speckle with itself a moment later."""
    noise_change: float
    """What electronic noise alone would do to `lung_change`."""
    probe_motion: float
    """The furthest that the wall strays, as a share of the grid."""
    ray: int
    m_mode: Picture = field(repr=False, compare=False)
    """Depth by time on that ray, following the wall."""

    @property
    def score(self) -> float:
        """How far the change in the lung exceeds that of the wall and of noise."""
        excess = self.lung_change - max(self.wall_change, self.noise_change)
        # A soft floor, so that clips with no excess keep their order.
        return saturating(_SOFTNESS * float(np.logaddexp(0, excess / _SOFTNESS)), _CLEAR_FROM)


def measure_sliding(run: Frames, seconds: float, line: PleuralLine) -> Sliding | None:
    """From neighbouring frames that span `seconds`. None if there are none."""
    if not len(run):
        return None
    wall_rows = (-max(8, int(0.7 * line.depth)), -4)
    grain = [frame - blur(frame, 0, 4) for frame in (blur(frame, 0.7, 0.7) for frame in run)]
    shifts = _wall_shifts(grain, line, wall_rows)
    steady = [_shifted(frame, shift) for frame, shift in zip(grain, shifts, strict=True)]
    lag = int(np.clip(round(_LAG_SECONDS * len(run) / seconds), 1, len(run) // 2))
    weights = line.strength**2 * line.seen
    weights[: _PLAY[1]] = weights[-_PLAY[1] :] = 0
    (lung, lung_energy), (wall, wall_energy), (deep, _) = (
        _change(np.stack([line.band(frame, *rows) for frame in steady]) * np.sqrt(weights), lag)
        for rows in (_LUNG_ROWS, wall_rows, _DEEP_ROWS)
    )
    ray = int(smooth(weights, 4).argmax())
    columns = [_shifted(frame, shift)[:, ray] for frame, shift in zip(run, shifts, strict=True)]
    return Sliding(
        lung_change=lung / lung_energy,
        wall_change=wall / wall_energy,
        # Noise is everywhere, so it is no more than the quietest band's change.
        noise_change=min(wall, deep) / lung_energy,
        probe_motion=float(np.hypot(*(np.ptp(shifts, axis=0) / (DEPTHS, RAYS)))),
        ray=ray,
        m_mode=np.stack(columns, axis=1),
    )


def _wall_shifts(grain: list[Picture], line: PleuralLine, rows: tuple[int, int]) -> Picture:
    """How far down and across the wall has moved in each frame, from the middle one."""
    down, across = _PLAY
    shifts = np.zeros((len(grain), 2), np.float32)
    middle = len(grain) // 2
    for order in (range(middle + 1, len(grain)), range(middle - 1, -1, -1)):
        for number in order:
            last = number - order.step
            wall = line.band(_shifted(grain[last], shifts[last]), *rows)[:, across:-across]
            around = line.band(
                _shifted(grain[number], shifts[last]), rows[0] - down, rows[1] + down
            )
            match = np.asarray(cv2.matchTemplate(around, wall, cv2.TM_CCORR_NORMED), np.float32)
            row, column = np.unravel_index(match.argmax(), match.shape)
            found = (_summit(match[:, column]) - down, _summit(match[row]) - across)
            shifts[number] = shifts[last] + (found if match.max() > 0.3 else 0)
    return shifts


def _summit(profile: Picture) -> float:
    """Where a parabola through the highest three values peaks."""
    top = int(profile.argmax())
    if top in (0, len(profile) - 1):
        return top
    before, peak, after = profile[top - 1 : top + 2].tolist()
    return float(top + (after - before) / (2 * (2 * peak - before - after) + TINY))


def _shifted(frame: Picture, shift: Picture) -> Picture:
    move = np.array([[1, 0, -shift[1]], [0, 1, -shift[0]]], np.float32)
    moved = cv2.warpAffine(frame, move, (RAYS, DEPTHS), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)


def _change(bands: Frames, lag: int) -> tuple[float, float]:
    """The mean squared change over `lag` frames, and what unrelated frames would give."""
    earlier, later = bands[:-lag], bands[lag:]
    return float(((later - earlier) ** 2).mean()), float((later**2 + earlier**2).mean()) + TINY**2
