"""What kind of picture an image descriptor is of, by rules that need no training."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pleura.errors import Message
from pleura.imaging.descriptor import (
    DETAIL,
    DIRECTIONS,
    GRID,
    LAYOUT,
    SCALES,
    TEXTURE,
    Descriptor,
    is_blank,
    traits,
)
from pleura.scans.scan import Modality

Flags = NDArray[np.bool_]

# Model files hold these keys.
REASONS = {
    "blank": Message("blank", "the picture is blank, or nearly"),
    "colour": Message("colour", "this looks like a colour photograph, not a scan"),
    "grainy": Message("grainy", "this looks like text, noise or a pattern, not a scan"),
    "drawn": Message("drawn", "this looks like a document or a drawing, not a scan"),
    "not-ultrasound": Message("not_ultrasound", "this does not look like ultrasound"),
    "not-xray": Message(
        "not_xray", "this does not look like an upright chest X-ray with white bones"
    ),
    "not-ct": Message("not_ct", "this does not look like a CT slice of the chest"),
}


class Evidence(NamedTuple):
    """Plain sums of what tells the modalities apart."""

    film: NDArray[np.float32]
    """A bright spine and belly, upright edges, a light picture. About 1.2; 0 for ultrasound."""
    section: NDArray[np.float32]
    """A sharp ring of even tissue, with air inside and out. About 0.75; under 0.3 for others."""
    body: NDArray[np.float32]
    """Even tissue and enclosed air. Echoes, which fade and speckle, give about 0.2."""
    echo: NDArray[np.float32]
    """Dark, symmetric layers that fade with depth. About 1; -1 for white lung; -2 for a photo."""

    @classmethod
    def of(cls, descriptors: Descriptor) -> Self:
        """For one descriptor, or for a row of them."""
        seen, ranks = (
            traits(descriptors),
            descriptors[..., LAYOUT].reshape(*descriptors.shape[:-1], GRID, GRID),
        )
        cells = (-2, -1)
        spine = ranks[..., 2:4].mean(cells) - ranks[..., 1:4, 1::3].mean(cells)
        belly = ranks[..., 3:, :].mean(cells) - ranks[..., :3, :].mean(cells)
        corner = ranks[..., :: GRID - 1, :: GRID - 1].max(cells)
        body = seen.hollow + seen.plateau
        film = spine + belly + seen.brightness - seen.layering
        detail = descriptors[..., DETAIL].reshape(ranks.shape)
        fading = detail[..., :3, :].mean(cells) - detail[..., 4:, :].mean(cells)
        # A rib's shadow or a patch of B-lines makes a scan lopsided, so that does not count.
        echo = fading + np.maximum(seen.symmetry, 0) - 5 * seen.hollow
        echo += 2 * (seen.layering - seen.brightness - seen.plateau)
        return cls(film, np.where(corner < 0.5, body + seen.edges - corner, 0), body, echo)


def looks_like(descriptor: Descriptor) -> Modality | None:
    """A best guess, for a vote among many scans. None if it is blank or could be either."""
    if is_blank(descriptor):
        return None
    if misfit(descriptor, None):
        return Modality.OTHER
    film, section, body, _ = Evidence.of(descriptor)
    if section > 0.5 and section > film - 0.5 and traits(descriptor).hollow > 0.03:
        return Modality.CT
    if film + body > 1.2:
        return Modality.XRAY
    return Modality.ULTRASOUND if film < 0.6 and body < 0.35 else None


def misfit(descriptor: Descriptor, modality: Modality | None) -> str:
    """Why this is surely no scan of `modality`, or of any if that is None. Else empty."""
    return next(
        (REASONS[fault] for fault, found in faults(descriptor, modality).items() if found), ""
    )


def faults(descriptors: Descriptor, modality: Modality | None) -> dict[str, Flags]:
    """For keys of `REASONS`, plainest first, which of the descriptors have that fault."""
    seen, (film, section, body, echo) = traits(descriptors), Evidence.of(descriptors)
    found = {
        "blank": is_blank(descriptors),
        # A Doppler box covers up to a third of a picture.
        "colour": seen.colour > 0.55,
        "grainy": seen.grain > 0.7,
        "drawn": (seen.paper > 0.4) | (seen.grain < 0.03),
    }
    surely_ct = (section > 0.55) & (film < 1.15) & (seen.hollow > 0.03)
    surely_film = (film > 0.9) & (film + body > 1.3) & (seen.layering < 0)
    match modality:
        case Modality.ULTRASOUND:
            found["not-ultrasound"] = surely_ct | surely_film | (echo + _beam(descriptors) < -0.1)
        case Modality.XRAY:
            found["not-xray"] = surely_ct | (film + body < 0.75)
        case Modality.CT:
            found["not-ct"] = (body < 0.2) | (surely_film & (section < film - 0.9))
    return found


def _beam(descriptors: Descriptor) -> NDArray[np.float32]:
    """What a beam leaves in any ultrasound, white lung too. About 2; 0 for a photograph.

    Speckle is wider than it is tall, whichever way the coarse pattern runs, and the middle of the
    picture is brighter than its sides.
    """
    stack = descriptors.shape[:-1]
    texture = descriptors[..., TEXTURE].reshape(*stack, SCALES, DIRECTIONS)
    layering = texture[..., 1] - texture[..., 0]
    columns = descriptors[..., LAYOUT].reshape(*stack, GRID, GRID).mean(axis=-2)
    middle = columns[..., 2:4].mean(axis=-1) - columns[..., :: GRID - 1].mean(axis=-1)
    return np.asarray(3 * (layering[..., 0] - layering[..., -1] + middle), np.float32)
