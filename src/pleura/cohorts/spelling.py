"""When two pieces of typed text mean the same: cells, column names and modalities."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from pleura.errors import UsageError
from pleura.scans.scan import Modality

# "None" is not here: it is a common class and a common answer.
_MISSING = frozenset(
    {"", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "n.a", "nan", "<na>", "null"}
    # What a formula gives when its inputs are missing, in a spreadsheet's commonest languages.
    | {"#n/a", "#nv", "#n/d", "#n/b", "#div/0!", "#¡div/0!", "#num!", "#¡num!", "#zahl!"}
    | {"#nombre!", "#value!", "#wert!", "#valeur!", "#valor!", "#¡valor!", "#valore!"}
)
_UNRECORDED = frozenset({"unknown", "missing", "nd", "n/d", "not done", "not recorded"})
DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\u2060\x1a"))


def trimmed(text: str) -> str:
    """Without the spaces and invisible marks that typing and pasting leave behind."""
    return (text if text.isascii() and text.isprintable() else text.translate(_INVISIBLE)).strip()


def encodable(text: str) -> str:
    """The text with a file name's undecodable bytes written as escapes."""
    return text.encode(errors="backslashreplace").decode()


def folded(text: str) -> str:
    """A key that ignores letter case, runs of spaces, a closing full stop and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())


def zone_key(text: str) -> str:
    """A key under which `L1`, `l 1` and `L-1` are one zone, but `1-2` and `12` are two."""
    return re.sub(r"(?<!\d)[ _-]+|[ _-]+(?![\d _-])", "", folded(text))


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds a mark for no value such as `NA`."""
    return folded(text) in _MISSING


def is_unrecorded(text: str) -> bool:
    """Whether a cell is missing, or holds a word for no measurement such as `not done`."""
    return is_missing(text) or folded(text) in _UNRECORDED


def with_minus_signs_read(cells: Mapping[int | None, str]) -> Mapping[int | None, str]:
    """In a column that also holds plus signs, a dash means negative and not a missing value."""
    if "+" not in cells.values():
        return cells
    return {row: "negative" if cell in DASHES else cell for row, cell in cells.items()}


def split_names(names: str | Iterable[str]) -> list[str]:
    """The names in a list or in comma-separated text, without the spaces around them."""
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]


def unified(texts: Sequence[str], key: Callable[[str], str] = folded) -> list[str]:
    """Each text in its commonest spelling, so that `Covid` and `covid` are one class."""
    counts, commonest = Counter(texts), dict[str, str]()
    plainest_first = sorted(counts, key=lambda text: (-counts[text], text != folded(text)))
    spelling = {
        text: commonest.setdefault(key(text), " ".join(text.split())) for text in plainest_first
    }
    return [spelling[text] for text in texts]


# A role's own name always wins over the others.
_NAMES = {
    "path": "file, filename, filepath, relativepath, image, imagepath, imagefile, imagename, "
    "imagefilename, video, videopath, videofile, videoname, clip, clipname, scan, scanpath, "
    "scanfile",
    "label": "labels, diagnosis, class, classname, condition, finding, pathology, dx",
    "subject": "subjectid, patient, patientid, patientno, patientnumber, patientcode, patid, pid, "
    "ptid, participant, participantid, mrn",
    "group": "groupid",
    "source": "site, hospital, centre, center, institution",
    "zone": "lungzone",
    "mask": "maskpath, maskfile, lungmask",
    "gestational_age": "ga, gestation, gestage, gabirth, gaatbirth, gestationalageatbirth",
    "corrected_age": "cga, cgats, pma, correctedga, correctedgestationalage, postmenstrualage, "
    "correctedageatscan, correctedgestationalageatscan",
    "day_of_life": "dol, daysoflife, postnatalagedays, doldays, dayoflifedays",
}
WEEK_ROLES = ("gestational_age", "corrected_age")


def header_key(header: str) -> str:
    """A key that `Patient ID`, `patient_id` and `PatientID` share."""
    return re.sub(r"[\W_]+", "", folded(header))


_ROLES = {
    header_key(name) + unit: role
    for role, names in _NAMES.items()
    for name in (role, *names.split(", "))
    for unit in (("", "weeks", "wks", "wk", "w", "weeksdays") if role in WEEK_ROLES else ("",))
}


def role_of(header: str) -> str | None:
    """What a column of this name holds, such as `subject` for `Patient ID`."""
    return _ROLES.get(header_key(header))


_MODALITY_NAMES = {
    **dict.fromkeys(("ultrasound", "us", "lus"), Modality.ULTRASOUND),
    **dict.fromkeys(("xray", "cxr", "cr", "dx"), Modality.XRAY),
    "ct": Modality.CT,
}


def parse_modality(text: str | None) -> Modality | None:
    """The modality that a user named, or a `UsageError`."""
    if text is not None and header_key(text) not in _MODALITY_NAMES:
        raise UsageError(f"There is no modality {text!r}. Choose from: ultrasound, xray, ct.")
    return None if text is None else _MODALITY_NAMES[header_key(text)]
