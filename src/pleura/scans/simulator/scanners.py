"""The machines of three synthetic sites, and how an operator sets one for a patient."""

from dataclasses import dataclass

from numpy.random import Generator

from pleura.scans.simulator.vocabulary import Probe


@dataclass(frozen=True)
class Site:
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
    """Takes no condition, so that no setting can give a label away."""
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
