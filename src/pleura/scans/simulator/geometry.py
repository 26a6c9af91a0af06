"""The synthetic sites' scanners, and where each of their beams lies in the picture.

Tissue is drawn in beam space: a row is a depth along the beam and a column is a beam, named by
where it leaves the probe's face, in millimetres from the middle. A convex probe's B-lines then
follow rays, and its A-lines arcs, with no code of their own.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NoReturn, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pleura.errors import UsageError

Floats = NDArray[np.floating[Any]]

_FAN_RADIANS = 1.1
# Tissue is drawn this far past each side, for sliding and probe motion to bring into view.
_MARGIN_MM = 4.0


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise UsageError(f"no {cls.__name__.lower()} {value!r}; choose from {', '.join(cls)}")


class Condition(_Choice):
    """What a synthetic newborn has."""

    NORMAL = "normal"
    TTN = "ttn"
    """Transient tachypnoea of the newborn."""
    RDS = "rds"
    """Respiratory distress syndrome."""
    CLD = "cld"
    """Chronic lung disease."""
    CONSOLIDATION = "consolidation"
    PNEUMOTHORAX = "pneumothorax"


class Zone(_Choice):
    """Right or left; 1 is upper anterior, 2 lower anterior and 3 lateral."""

    R1 = "R1"
    R2 = "R2"
    R3 = "R3"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"

    @property
    def is_upper(self) -> bool:
        """Whether this is R1 or L1."""
        return self.endswith("1")


class Probe(_Choice):
    """The shape of the probe's face."""

    LINEAR = "linear"
    CONVEX = "convex"


@dataclass(frozen=True)
class Site:
    """A synthetic hospital's habits."""

    name: str
    convex_share: float
    dynamic_range_db: float
    smoothing_mm: float


SITES = (
    Site("synthetic-site-a", convex_share=0.1, dynamic_range_db=49, smoothing_mm=0.09),
    Site("synthetic-site-b", convex_share=0.1, dynamic_range_db=51, smoothing_mm=0.10),
    Site("synthetic-site-c", convex_share=0.3, dynamic_range_db=50, smoothing_mm=0.11),
)


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """Settings that stay the same through one patient's examination."""

    site: Site
    probe: Probe
    depth_mm: float
    footprint_mm: float
    """The width of a linear probe."""
    radius_mm: float
    """The radius of a convex probe's face."""
    gain_db: float
    fade_db: float
    """What is lost between the top and the bottom, after time-gain compensation."""
    pulse_mm: float
    """The standard deviation of the point-spread function along the beam."""
    beam_mm: float
    """The same across the beam."""


def draw_scanner(site: Site, random: Generator) -> Scanner:
    """Random scanner settings. They ignore the condition, so that none can leak the label."""
    pulse_mm = random.uniform(0.085, 0.095)
    return Scanner(
        site=site,
        probe=Probe.CONVEX if random.random() < site.convex_share else Probe.LINEAR,
        depth_mm=float(random.integers(38, 43)),
        footprint_mm=random.uniform(38, 41),
        radius_mm=random.uniform(20, 26),
        gain_db=random.uniform(-1.5, 1.5),
        fade_db=random.uniform(6.5, 9.5),
        pulse_mm=pulse_mm,
        beam_mm=pulse_mm * random.uniform(2.3, 2.6),
    )


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """How beam space maps to the picture."""

    shape: tuple[int, int]
    spacing_mm: float
    """The side of a pixel."""
    top_row: float
    """Where the middle of the probe's face is."""
    depth_mm: float
    width_mm: float
    """Along the probe's face."""
    radius_mm: float | None
    """Of a convex probe's face; None for a linear probe."""

    @classmethod
    def fit(cls, scanner: Scanner, shape: tuple[int, int]) -> Self:
        """The scanner's depth fills the height. A narrow picture crops the sides."""
        rows, columns = shape
        convex = scanner.probe is Probe.CONVEX
        top_row = rows * (0.09 if convex else 0.03)
        spacing_mm = scanner.depth_mm / (0.98 * rows - top_row)
        width_mm = scanner.radius_mm * _FAN_RADIANS if convex else scanner.footprint_mm
        return cls(
            shape=shape,
            spacing_mm=spacing_mm,
            top_row=top_row,
            depth_mm=scanner.depth_mm,
            width_mm=min(width_mm, columns * spacing_mm * (0.6 if convex else 0.92)),
            radius_mm=scanner.radius_mm if convex else None,
        )

    @property
    def depths(self) -> Floats:
        """The depth of each row of beam space, shaped (rows, 1)."""
        rows = int(self.depth_mm / self.spacing_mm) + 2
        return np.arange(rows, dtype=np.float32)[:, None] * self.spacing_mm

    @property
    def beams(self) -> Floats:
        """The place of each column of beam space, shaped (1, columns)."""
        half = int((self.width_mm / 2 + _MARGIN_MM) / self.spacing_mm)
        return np.arange(-half, half + 1, dtype=np.float32)[None, :] * self.spacing_mm

    def spread(self, depth_mm: float) -> float:
        """How much further apart beams are at this depth than at the probe's face."""
        return 1.0 if self.radius_mm is None else 1 + depth_mm / self.radius_mm

    def to_pixel(self, depth_mm: ArrayLike, beam_mm: ArrayLike) -> tuple[Floats, Floats]:
        """The row and column in the picture of points on beams."""
        down, across = np.broadcast_arrays(np.asarray(depth_mm), np.asarray(beam_mm))
        if (radius := self.radius_mm) is not None:
            reach, angle = radius + down, across / radius
            down, across = reach * np.cos(angle) - radius, reach * np.sin(angle)
        rows = down / self.spacing_mm + self.top_row
        columns = across / self.spacing_mm + (self.shape[1] - 1) / 2
        return rows.astype(np.float32), columns.astype(np.float32)

    def scan_conversion(self) -> tuple[Floats, Floats]:
        """Each pixel's column and row in beam space, for `cv2.remap`; negative if no beam's."""
        rows, columns = np.indices(self.shape, np.float32)
        depth = (rows - self.top_row) * self.spacing_mm
        beam = (columns - (self.shape[1] - 1) / 2) * self.spacing_mm
        if (radius := self.radius_mm) is not None:
            down = depth + radius
            depth, beam = np.hypot(down, beam) - radius, np.arctan2(beam, down) * radius
        beam_columns = (beam - self.beams[0, 0]) / self.spacing_mm
        beam_columns[np.abs(beam) > self.width_mm / 2] = -2
        return beam_columns, depth / self.spacing_mm
