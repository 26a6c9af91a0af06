"""Who a header says the patient is, in a form that gives away neither id nor name."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from pleura.errors import ScanError
from pleura.scans.finding import Location
from pleura.scans.formats import identify_file
from pleura.scans.pseudonyms import pseudonym
from pleura.scans.source import Source

BLANK = "***"

_PLACEHOLDER = re.compile(
    r"(anon(ym(ous|i[sz]ed|e)?)?|unknown|none|null|na|no|removed|redacted|deidentified|default)?"
    r"(patient)?(id|name)?|x+|0+"
)
# Shorter ones, such as Li or 12, are blanked only where they stand alone.
_SHORTEST_INSIDE_WORDS = 5


@dataclass(frozen=True)
class Patient:
    pseudonym: str | None
    """None if the id is absent or a placeholder."""
    identifiers: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_header(cls, patient_id: str, other_ids: Iterable[str], names: Iterable[str]) -> Self:
        identifiers = [patient_id, *other_ids]
        for name in names:
            parts = _words(name)
            identifiers += [part for part in parts if len(part) > 1 or not part.isascii()]
            if len(parts) > 1:  # A folder's name may run them together, in either order.
                identifiers += [" ".join(parts[:2]), " ".join(parts[1::-1])]
        return cls(
            None if _is_placeholder(patient_id) else pseudonym(patient_id.strip()),
            tuple(text for text in identifiers if not _is_placeholder(text)),
        )

    def redact(self, text: str) -> str:
        """Blank the ids and names in `text`, in any letter case and with any punctuation."""
        spellings = {spelling for known in self.identifiers for spelling in _spellings(known)}
        patterns = [_pattern(spelling) for spelling in sorted(spellings, key=len, reverse=True)]
        return re.sub("|".join(patterns), BLANK, text, flags=re.IGNORECASE) if patterns else text


def header_patient(location: Location) -> Patient | None:
    """The patient of a DICOM scan, even of most damaged ones. None for any other file."""
    for file in location.files:
        if identify_file(file) == "DICOM":
            from pleura.scans.dicom.identity import read_patient

            try:
                patient = read_patient(Source.from_file(str(file)))
            except ScanError:
                continue
            if patient.identifiers or file == location.files[-1]:
                return patient
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"(?:[^\W_]|[\u0300-\u036f])+", text)


def _is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch("".join(_words(text)).lower()))


def _spellings(text: str) -> set[str]:
    """File systems compose accents or not, and exports drop them."""
    apart = unicodedata.normalize("NFD", text)
    plain = "".join(letter for letter in apart if not unicodedata.combining(letter))
    return {form for form in (unicodedata.normalize("NFC", text), apart, plain) if _words(form)}


def _pattern(identifier: str) -> str:
    words = _words(identifier)
    pattern, joined = r"[\W_]?".join(words), "".join(words)
    if len(joined) >= _SHORTEST_INSIDE_WORDS or not joined.isascii():
        return pattern
    before, after = ("[0-9]" if end.isdigit() else "[a-z]" for end in (joined[0], joined[-1]))
    return f"(?<!{before}){pattern}(?!{after})"
