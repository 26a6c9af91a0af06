"""What a DICOM file is, and whose."""

import re

from pydicom import Dataset

from pleura.scans.dicom.header import Header, discreetly, read_header, text, values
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
_NAMES_NO_MODALITY = {None, "OT", "SC"}
_PIXELS_BUT_NO_PICTURE = {"RTDOSE", "SEG"}
_AFTER_PATIENT_GROUP = 0x00110000


def stored_modality(header: Header) -> str | None:
    code = text(header.dataset, "Modality").upper()
    # After a damaged length, the value would hold the attributes that follow.
    return code if re.fullmatch(r"[A-Z0-9_ ]{1,16}", code) else None


def header_modality(header: Header) -> Modality | None:
    code = stored_modality(header)
    if code not in _NAMES_NO_MODALITY:
        return _BY_CODE.get(str(code), Modality.OTHER)
    name = header.sop_class.name
    return next((kind for words, kind in _BY_CLASS_NAME.items() if re.search(words, name)), None)


def is_non_image(header: Header) -> bool:
    """A report, a plan or the like. An image that has lost its pixels is not one, but damaged."""
    code = stored_modality(header)
    if header.pixels_at is not None:
        return code in _PIXELS_BUT_NO_PICTURE
    if "Storage" in header.sop_class.name:
        return not re.search("Image|US Volume", header.sop_class.name)
    # A maker's private class. Any image would have said how it is stored.
    return code is not None and header.sop_class.is_private and "Rows" not in header.dataset


def is_localizer(header: Header) -> bool:
    return bool(re.search(r"\b(LOCALIZER|SCOUT)\b", text(header.dataset, "ImageType").upper()))


def patient_of(dataset: Dataset) -> Patient:
    other_ids = values(dataset, "OtherPatientIDs") + [
        text(item, "PatientID") for item in values(dataset, "OtherPatientIDsSequence")
    ]
    keywords = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName")
    names = [str(name) for keyword in keywords for name in values(dataset, keyword)]
    qualifiers = values(dataset, "IssuerOfPatientIDQualifiersSequence")
    universal = text(qualifiers[0], "UniversalEntityID") if qualifiers else ""
    return Patient.from_header(
        text(dataset, "PatientID"),
        map(str, other_ids),
        names,
        name=text(dataset, "PatientName"),
        issuer=text(dataset, "IssuerOfPatientID") or universal,
        born=text(dataset, "PatientBirthDate"),
        sex=text(dataset, "PatientSex"),
        institution=text(dataset, "InstitutionName"),
    )


def read_patient(source: Source) -> Patient:
    with discreetly(source.name):
        return patient_of(read_header(source, up_to=_AFTER_PATIENT_GROUP).dataset)
