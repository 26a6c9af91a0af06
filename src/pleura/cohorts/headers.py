"""The names that people give to a manifest's columns."""

import re

from pleura.cohorts.spelling import folded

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
    """`Patient ID`, `patient_id` and `PatientID` share a key."""
    return re.sub(r"[\W_]+", "", folded(header))


_ROLES = {
    header_key(name) + unit: role
    for role, names in _NAMES.items()
    for name in (role, *names.split(", "))
    for unit in (("", "weeks", "wks", "wk", "w", "weeksdays") if role in WEEK_ROLES else ("",))
}


def role_of(header: str) -> str | None:
    return _ROLES.get(header_key(header))
