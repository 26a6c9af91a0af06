"""What kind of picture a look is of, by rules that need no training."""

from pleura.imaging.appearance import GRID, LAYOUT, Look, is_blank, traits
from pleura.scans.scan import Modality


def looks_like(look: Look) -> Modality | None:
    if is_blank(look):
        return None
    if misfit(look, None):
        return Modality.OTHER
    seen, ranks = traits(look), look[LAYOUT].reshape(GRID, GRID)
    if (
        seen.edges > 0.22
        and seen.grain > 0.24
        and ranks[::5, ::5].max() < 0.35
        and seen.brightness > 0.35
    ):
        return Modality.CT
    if seen.layering < -0.08 and seen.brightness > 0.3:
        return Modality.XRAY
    return Modality.ULTRASOUND if seen.brightness < 0.4 else None


def misfit(look: Look, modality: Modality | None) -> str:
    if is_blank(look):
        return "the picture is blank, or nearly"
    return "this looks like a colour photograph" if traits(look).colour > 0.5 else ""
