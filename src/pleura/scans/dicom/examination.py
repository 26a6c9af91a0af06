"""What a header says was examined: the view, and the patient's age."""

import re
from contextlib import suppress
from datetime import date

from pydicom import Dataset

from pleura.scans.dicom.header import text, values

# The first that matches counts. Each has the terms of View Position (PS3.3 C.8.1.2), what sites
# type there, and the meanings of the codes in PS3.16 CID 4010.
_VIEWS = {
    "decubitus": r"\b[RL]LD\b|DECUB",
    "oblique": r"\b[RL][LAP]O\b|\bOBL",
    "lateral": r"^(LL|RL|LR)$|\bLAT|\bSAGITTAL",
    "lordotic": r"LORDO",
    "PA": r"\bPA\b|POSTERO.?ANTERIOR|POSTERIOR.ANTERIOR",
    "AP": r"\bAP\b|ANTERO.?POSTERIOR|ANTERIOR.POSTERIOR",
    "frontal": r"\bFRONTAL",
}
# SNOMED CT, then the older SNOMED RT. A code's meaning may be in any language.
_VIEW_CODES = {
    **dict.fromkeys(("272479007", "R-40888", "R-10214"), "PA"),
    **dict.fromkeys(("399348003", "R-10206"), "AP"),
    **dict.fromkeys(("399033003", "R-10202"), "frontal"),
    **dict.fromkeys(("399067008", "399173006", "399198007"), "lateral"),
    **dict.fromkeys(("R-102CD", "R-10236", "R-10232"), "lateral"),
    **dict.fromkeys(("399182000", "399135007", "399356000", "399006002", "399038007"), "oblique"),
    **dict.fromkeys(("R-102C1", "R-10220", "R-40985", "R-10212", "R-10210"), "oblique"),
}
_DAYS_A_YEAR = 365.25
_YEARS_A_UNIT = {"D": 1 / _DAYS_A_YEAR, "W": 7 / _DAYS_A_YEAR, "M": 1 / 12, "Y": 1, "": 1}
_OLDEST_YEARS = 110  # Beyond this, an age was counted from a placeholder such as 1900.


def view(dataset: Dataset) -> str | None:
    """A radiograph's projection, as `Scan.view` names it."""
    told = [text(dataset, "ViewPosition")]
    for code in values(dataset, "ViewCodeSequence"):
        told.append(_VIEW_CODES.get(text(code, "CodeValue")) or text(code, "CodeMeaning"))
    for words in told:
        found = [name for name, terms in _VIEWS.items() if re.search(terms, _spaced(words))]
        if "lateral" in found and {"PA", "AP"} & set(found):
            continue  # "PA AND LAT" names the examination, and not this film.
        if found:
            return found[0]
    directions = {str(value)[:1].upper() for value in values(dataset, "PatientOrientation")}
    if not directions & {"H", "F"}:
        return None
    return "frontal" if directions & {"L", "R"} else "lateral" if directions & {"A", "P"} else None


def age_years(dataset: Dataset) -> float | None:
    """Patient's Age, else the time from birth to the study. Placeholders give None."""
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(dataset, "PatientAge").upper())
    years = int(stated[1]) * _YEARS_A_UNIT[stated[2]] if stated else 0
    born, studied = _date(dataset, "PatientBirthDate"), _date(dataset, "StudyDate")
    # Anonymisers put 1 January in place of a date, in a year that may or may not be the true one.
    if not years and born and studied and (1, 1) not in [(d.month, d.day) for d in (born, studied)]:
        years = (studied - born).days / _DAYS_A_YEAR
    return float(years) if 0 < years <= _OLDEST_YEARS else None


def _spaced(words: str) -> str:
    return words.upper().replace("_", " ")


def _date(dataset: Dataset, keyword: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text(dataset, keyword).replace(".", ""))
    return None
