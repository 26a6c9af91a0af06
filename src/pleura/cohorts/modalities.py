"""A modality as a user names it."""

from pleura.cohorts.headers import header_key
from pleura.errors import UsageError
from pleura.scans.scan import Modality

_MODALITY_NAMES = {
    **dict.fromkeys(("ultrasound", "us", "lus"), Modality.ULTRASOUND),
    **dict.fromkeys(("xray", "cxr", "cr", "dx"), Modality.XRAY),
    "ct": Modality.CT,
}


def parse_modality(text: str | None) -> Modality | None:
    if text is not None and header_key(text) not in _MODALITY_NAMES:
        raise UsageError(f"There is no modality {text!r}. Choose from: ultrasound, xray, ct.")
    return None if text is None else _MODALITY_NAMES[header_key(text)]
