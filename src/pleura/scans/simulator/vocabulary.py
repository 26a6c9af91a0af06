"""The conditions, zones and probes that can be simulated."""

from enum import StrEnum
from typing import NoReturn

from pleura.errors import UsageError


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise UsageError(f"no {cls.__name__.lower()} {value!r}; choose from {', '.join(cls)}")


class Condition(_Choice):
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
        return self.endswith("1")


class Probe(_Choice):
    LINEAR = "linear"
    CONVEX = "convex"
