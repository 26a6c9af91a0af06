"""What a header says was examined: the kind of object, the patient, the view and the body part."""

import re
from contextlib import suppress
from datetime import date

from pydicom import Dataset

from pleura.errors import Message
from pleura.scans.dicom.header import Header, hiding_header_values, read_header, text, values
from pleura.scans.patients import Patient
from pleura.scans.scan import Modality
from pleura.scans.source import Source

_BY_CODE = {
    "US": Modality.ULTRASOUND,
    "CR": Modality.XRAY,
    "DX": Modality.XRAY,
    "RG": Modality.XRAY,
    "CT": Modality.CT,
}
_BY_CLASS_NAME = {
    r"Secondary Capture": None,
    r"\b(Ultrasound|US)\b": Modality.ULTRASOUND,
    r"Computed Radiography|Digital X-Ray": Modality.XRAY,
    r"\bCT Image": Modality.CT,
    r"Image Storage": Modality.OTHER,
}
_UNSPECIFIED_MODALITIES = {None, "OT", "SC"}
_NON_IMAGE_MODALITIES = {"RTDOSE", "SEG"}
_AFTER_PATIENT_GROUP = 0x00110000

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
# Terms of Body Part Examined (PS3.16 annex L). Whatever is not listed may show the chest.
_FAR_FROM_CHEST = (
    r"HEAD|SKULL|BRAIN|FACE|ORBIT|SINUS(ES)?|JAW|MANDIBLE|MAXILLA|TMJ|IAC|NOSE|ZYGOMA|TOOTH|TEETH"
    r"|(UP|LOW)?(EXTREMITY|ARM|LEG)|FOREARM|HUMERUS|ELBOW|WRIST|HAND|FINGER|THUMB"
    r"|HIP|FEMUR|THIGH|KNEE|PATELLA|TIBIA|FIBULA|CALF|ANKLE|CALCANEUS|FOOT|TOE"
)
# These rule out a film but not a CT, which is often named for a region ordered with the chest.
_BESIDE_CHEST = (
    r"NECK|(C|T|L|S|CT|TL|LS)?SPINE|SACRUM|COCCYX|PELVIS|ABDOMEN|ABDOMENPELVIS|KUB"
    r"|SHOULDER|CLAVICLE|SCAPULA|BREAST"
)
_CHEST = r"CHEST|THORA[XC](?!IC SPINE)|T[OÓ]RA[XC]|LUNG|PULMO|CXR|BABYGRAM"


def stored_modality(header: Header) -> str | None:
    """The header's own code, such as US or DX."""
    code = text(header.dataset, "Modality").upper()
    # After a damaged length, the value would hold the attributes that follow.
    return code if re.fullmatch(r"[A-Z0-9_ ]{1,16}", code) else None


def header_modality(header: Header) -> Modality | None:
    """The modality by the Modality attribute, else by the SOP class."""
    code = stored_modality(header)
    if code not in _UNSPECIFIED_MODALITIES:
        return _BY_CODE.get(str(code), Modality.OTHER)
    name = header.sop_class.name
    return next((kind for words, kind in _BY_CLASS_NAME.items() if re.search(words, name)), None)


def is_non_image(header: Header) -> bool:
    """Whether this is a report, a plan or the like. An image without pixels counts as damaged."""
    code = stored_modality(header)
    if header.pixels_at is not None:
        return code in _NON_IMAGE_MODALITIES
    if "Storage" in header.sop_class.name:
        return not re.search("Image|US Volume", header.sop_class.name)
    # A maker's private class. Any image would have said how it is stored.
    return code is not None and header.sop_class.is_private and "Rows" not in header.dataset


def is_localizer(header: Header) -> bool:
    """Whether this is a scout view, from which the slices were planned."""
    return bool(re.search(r"\b(LOCALIZER|SCOUT)\b", text(header.dataset, "ImageType").upper()))


def patient_of(dataset: Dataset) -> Patient:
    """The patient whom the attributes name."""
    other_ids = values(dataset, "OtherPatientIDs") + [
        text(item, "PatientID") for item in values(dataset, "OtherPatientIDsSequence")
    ]
    keywords = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName")
    names = [str(name) for keyword in keywords for name in values(dataset, keyword)]
    qualifiers = next(iter(values(dataset, "IssuerOfPatientIDQualifiersSequence")), dataset)

    def stated(keyword: str) -> str:
        return text(qualifiers if keyword == "UniversalEntityID" else dataset, keyword)

    return Patient.from_header(stated, map(str, other_ids), names)


def read_patient(source: Source) -> Patient:
    """The patient of a file, whose header is read only as far as the patient's attributes."""
    with hiding_header_values(source.name):
        return patient_of(read_header(source, up_to=_AFTER_PATIENT_GROUP).dataset)


def why_unsuitable(header: Header, modality: Modality | None) -> str:
    """Why the header rules the scan out for any model of the lungs, if it does."""
    dataset = header.dataset
    intent = f"{text(dataset, 'PresentationIntentType')} {header.sop_class.name}"
    if "FOR PROCESSING" in _spaced(intent):
        why = "this is raw detector data (FOR PROCESSING); export the image for presentation"
        return Message("raw_detector_data", why)
    if modality not in (Modality.XRAY, Modality.CT):
        return ""  # In ultrasound the body part is that of the preset, and few have one for lung.
    regions = [text(code, "CodeMeaning") for code in values(dataset, "AnatomicRegionSequence")]
    part = _spaced(text(dataset, "BodyPartExamined") or " ".join(regions))
    elsewhere, keywords = _FAR_FROM_CHEST, ["SeriesDescription", "ProtocolName"]
    if modality == Modality.CT:
        keywords.append("StudyDescription")
    elif not (part.startswith("ABDOMEN") and (age_years(dataset) or 1) < 1):
        elsewhere += f"|{_BESIDE_CHEST}"  # But an infant's chest and abdomen share one film.
    described = " ".join([part, *(_spaced(text(dataset, keyword)) for keyword in keywords)])
    found = re.search(rf"\b({elsewhere})\b", part)
    if not found or re.search(_CHEST, described):
        return ""
    template = "the header gives the body part as {part}; use a scan of the chest"
    return Message("not_chest", template, part=found[0])


def view(dataset: Dataset) -> str | None:
    """A radiograph's projection, as `Scan.view` names it."""
    stated = [text(dataset, "ViewPosition")]
    for code in values(dataset, "ViewCodeSequence"):
        stated.append(_VIEW_CODES.get(text(code, "CodeValue")) or text(code, "CodeMeaning"))
    for words in stated:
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
