"""Synthetic patients, and the signs that each condition shows in each zone."""

from dataclasses import dataclass, replace

from numpy.random import Generator

from pleura.errors import UsageError
from pleura.scans.simulator.geometry import Condition, Scanner, Site, Zone, draw_scanner

# Weeks of gestation, then days of life: the least, the likeliest and the greatest.
_AGES = {
    Condition.NORMAL: ((28, 38, 41.5), (0, 1, 30)),
    Condition.TTN: ((32, 37, 41), (0, 0, 4)),
    Condition.RDS: ((24, 29, 37), (0, 0, 7)),
    Condition.CLD: ((23, 26, 31), (28, 45, 90)),
    Condition.CONSOLIDATION: ((24, 34, 41.5), (0, 4, 55)),
    Condition.PNEUMOTHORAX: ((26, 37, 41.5), (0, 1, 9)),
}

_LIMITS = {
    "pleural_depth_mm": (3, 20),
    "pleural_thickness_mm": (0.2, 3),
    "irregularity": (0, 1),
    "a_lines": (0, 10),
    "b_lines": (0, 12),
    "coalescence": (0, 1),
    "consolidation_mm": (0, 20),
    "probe_motion_mm": (0, 3),
}


@dataclass(frozen=True, kw_only=True)
class Patient:
    """A synthetic newborn, and the scanner of their examination."""

    condition: Condition
    severity: float
    """From 0, the mildest form of the condition, to 1."""
    gestation_days: int
    day_of_life: int
    """0 on the day of birth."""
    wall_mm: float
    wall_echo_db: float
    lung_echo_db: float
    rib_spacing_mm: float
    rib_shadow_db: float
    """Small where the ribs are still cartilage."""
    breaths_per_minute: float
    scanner: Scanner


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a clip shows."""

    pleural_depth_mm: float
    """From the skin to the middle of the pleural line, along the central beam."""
    pleural_thickness_mm: float
    """The line's width at half its peak amplitude, before the beam blurs it."""
    irregularity: float = 0.0
    """From 0, a smooth pleural line, to 1, a coarse and broken one."""
    a_lines: int = 0
    """Seen wherever B-lines and consolidation do not hide them."""
    b_lines: int = 0
    """In the whole picture, all between rib shadows."""
    coalescence: float = 0.0
    """From 0, separate B-lines, to 1, white lung."""
    consolidation_mm: float = 0.0
    """How far airless lung reaches below the pleural line."""
    double_lung_point: bool = False
    """B-lines keep to the picture's right, towards the feet, and leave A-lines on its left."""
    sliding: bool = True
    probe_motion_mm: float = 0.0
    """The furthest that the probe strays sideways from where it began."""

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise UsageError(f"{name} must be from {least} to {most}, not {value}")

    @property
    def consolidation(self) -> bool:
        """Whether any lung is airless."""
        return self.consolidation_mm > 0


def draw_patient(condition: Condition, site: Site, random: Generator) -> Patient:
    """A patient whose age and build suit the condition."""
    gestation_days = int(7 * random.triangular(*_AGES[condition][0]))
    day_of_life = int(random.triangular(*_AGES[condition][1]))
    # Older babies are larger: the one way in which build depends on the condition.
    growth = ((gestation_days + day_of_life) / 7 - 24) / 18
    return Patient(
        condition=condition,
        severity=random.triangular(0, 0.7, 1),
        gestation_days=gestation_days,
        day_of_life=day_of_life,
        wall_mm=random.uniform(5.5, 7) + 1.2 * growth,
        wall_echo_db=random.uniform(-1.5, 1.5),
        lung_echo_db=random.uniform(-2, 2),
        rib_spacing_mm=random.uniform(11, 15) + 2 * growth,
        rib_shadow_db=random.uniform(13, 21),
        breaths_per_minute=random.uniform(40, 70),
        scanner=draw_scanner(site, random),
    )


def draw_findings(patient: Patient, zone: Zone, random: Generator) -> Findings:
    """The signs in one zone, after table 1 of the neonatal paper."""
    aerated = Findings(
        pleural_depth_mm=patient.wall_mm * random.uniform(0.9, 1.1),
        pleural_thickness_mm=random.uniform(0.35, 0.6),
        irregularity=random.uniform(0, 0.15),
        a_lines=int(random.integers(2, 5)),
        b_lines=int(random.choice(3, p=[0.6, 0.25, 0.15])),
        probe_motion_mm=random.uniform(0, 0.6),
    )
    severity = 0.6 * patient.severity + 0.4 * random.random()
    match patient.condition:
        case Condition.PNEUMOTHORAX:
            return replace(aerated, b_lines=0, sliding=False)
        case Condition.TTN if zone.is_upper:
            return replace(aerated, b_lines=1 + round(2.5 * severity))
        case Condition.TTN:
            if random.random() >= 0.4:
                return _wet(aerated, 0.8 * severity)
            lower = _wet(aerated, 0.4 * severity)
            return replace(lower, a_lines=aerated.a_lines, coalescence=0.7, double_lung_point=True)
        case Condition.RDS:
            collapsed = random.random() < 0.15 + 0.5 * severity
            wet = _thickened(_wet(aerated, 0.4 + 0.6 * severity), severity, random)
            return replace(wet, consolidation_mm=random.uniform(1.5, 4.5)) if collapsed else wet
        case Condition.CLD:
            thickened = _thickened(aerated, severity, random)
            if random.random() < 0.3 * (1 - severity):
                return thickened
            airless_mm = random.uniform(1.5, 3.5) if random.random() < 0.2 else 0.0
            return replace(_wet(thickened, 0.1 + 0.8 * severity), consolidation_mm=airless_mm)
        case Condition.CONSOLIDATION:
            wet = _wet(aerated, 0.5 * severity)
            if zone.is_upper and random.random() < 0.2:
                return wet
            thickened = _thickened(wet, 0.5 * severity, random)
            return replace(thickened, consolidation_mm=4 + 12 * severity)
    return aerated


def _wet(findings: Findings, fluid: float) -> Findings:
    """With more fluid, B-lines multiply, merge and wipe out the A-lines."""
    return replace(
        findings,
        a_lines=findings.a_lines // 2 if fluid < 0.35 else 0,
        b_lines=3 + round(7 * fluid),
        coalescence=max(0.0, (fluid - 0.25) / 0.75),
    )


def _thickened(findings: Findings, severity: float, random: Generator) -> Findings:
    return replace(
        findings,
        pleural_thickness_mm=0.65 + severity * random.uniform(0.5, 1.5),
        irregularity=0.25 + severity * random.uniform(0.4, 0.75),
    )
