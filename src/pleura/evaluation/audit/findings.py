"""What one check of an audit found."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    """Names no file and no patient, since it goes in the model card."""
    undermines: bool = False
    figures: Mapping[str, float] = field(default_factory=dict)
    scans: tuple[int, ...] = ()
    """The roster's rows that it concerns."""
