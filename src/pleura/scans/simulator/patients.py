"""What one synthetic patient's clips have in common."""

from dataclasses import dataclass

from numpy.random import Generator

from pleura.scans.simulator.scanners import Scanner, Site, draw_scanner
from pleura.scans.simulator.vocabulary import Condition

# Least, likeliest and greatest.
_GESTATION_WEEKS = {
    Condition.NORMAL: (28, 38, 41.5),
    Condition.TTN: (32, 37, 41),
    Condition.RDS: (24, 29, 37),
    Condition.CLD: (23, 26, 31),
    Condition.CONSOLIDATION: (24, 34, 41.5),
    Condition.PNEUMOTHORAX: (26, 37, 41.5),
}
_DAYS_OF_LIFE = {
    Condition.NORMAL: (0, 1, 30),
    Condition.TTN: (0, 0, 4),
    Condition.RDS: (0, 0, 7),
    Condition.CLD: (28, 45, 90),
    Condition.CONSOLIDATION: (0, 4, 55),
    Condition.PNEUMOTHORAX: (0, 1, 9),
}


@dataclass(frozen=True, kw_only=True)
class Patient:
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

    @property
    def corrected_days(self) -> int:
        return self.gestation_days + self.day_of_life


def draw_patient(condition: Condition, site: Site, random: Generator) -> Patient:
    gestation_days = int(7 * random.triangular(*_GESTATION_WEEKS[condition]))
    day_of_life = int(random.triangular(*_DAYS_OF_LIFE[condition]))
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
