import pickle
from dataclasses import replace

import numpy as np
import pytest

from pleura import load_cohort
from pleura.cohorts.loading import load_inputs
from pleura.cohorts.subjects import SubjectRule
from pleura.cohorts.targets import Classes
from pleura.errors import CohortError
from pleura.extraction.roster import Roster
from pleura.scans.patients import one_patient
from pleura.scans.reader import read

PIXELS = np.arange(4096, dtype=np.uint16).reshape(64, 64)
KEYWORDS = {
    "id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "name": "PatientName",
    "born": "PatientBirthDate",
    "sex": "PatientSex",
    "at": "InstitutionName",
}
FULL = {
    "issuer": "A",
    "name": "Müller^Jörg^K",
    "born": "19500407",
    "sex": "M",
    "at": "North Clinic",
}
TWO = {
    "issuer": ({"issuer": "A"}, {"issuer": "B"}),
    "name": ({"name": "Smith^John"}, {"name": "Smith^Jane"}),
    "father and son": (FULL, FULL | {"born": "19800407"}),
    "twins": (FULL | {"name": "Lee^Twin A"}, FULL | {"name": "Lee^Twin B"}),
    "sex": ({"sex": "M"}, {"sex": "F"}),
    "institution": ({"at": "East Clinic"}, {"at": "West Clinic"}),
    "numbered names": ({"name": "Anon^001"}, {"name": "Anon^002"}),
    "case": ({"id": "ab1"}, {"id": "AB1"}),
    "zeros": ({"id": "007"}, {"id": "7"}),
    "placeholder": (FULL | {"id": "ANON"}, FULL | {"id": "ANON", "name": "Okafor^Ada"}),
}
ONE = {
    "less complete": (FULL, {}),
    "transliterated": (FULL, {"name": "MUELLER^JOERG"}),
    "reordered": (FULL, {"name": "Jorg Muller"}),
    "initial": (FULL, {"name": "Müller^J."}),
    "misspelt": ({"name": "Mohammed^Catherine"}, {"name": "Muhammad^Katherine"}),
    "run together": ({"name": "van der Berg^Jo"}, {"name": "VANDERBERG^JO"}),
    "married": (FULL, FULL | {"name": "Schmidt^Jörg"}),
    "named later": (FULL | {"name": "Müller^Baby Boy"}, FULL),
    "another script": ({"name": "Yamada^Taro"}, {"name": "山田^太郎"}),
    "year only": (FULL, {"born": "19500101"}),
    "day and month": (FULL, {"born": "19500704"}),
    "transferred": (FULL, FULL | {"at": "South Hospital"}),
    "institution's spelling": ({"at": "St. Mary's"}, {"at": "ST MARYS HOSPITAL"}),
    "zeros": (FULL | {"id": "007"}, FULL | {"id": "7"}),
}


@pytest.fixture
def write(write_dicom):
    def write(*headers):
        return [
            write_dicom(
                PIXELS,
                SpecificCharacterSet="ISO_IR 192",
                **{KEYWORDS[key]: text for key, text in ({"id": "1001"} | header).items()},
            )
            for header in headers
        ]

    return write


def roster_of(entries, headers=None):
    entries, count = [replace(entry, label="a") for entry in entries], len(entries)
    return Roster.build(
        entries,
        Classes().settled(entries),
        [False] * count,
        [f"d{n}" for n in range(count)],
        headers,
    )


def listed(tmp_path, columns, files, rows):
    lines = [f"{file.name},x,{row}" for file, row in zip(files, rows, strict=True)]
    (tmp_path / "manifest.csv").write_text("\n".join([f"path,label,{columns}", *lines]))
    return load_cohort(tmp_path, allow_missing_files=True)


@pytest.mark.parametrize("headers", TWO.values(), ids=TWO)
def test_two_people_with_one_id_are_not_pooled_and_not_parted(write, headers):
    files = write(*headers, {"id": "2002"})
    cohort = load_inputs(files, rule=SubjectRule())
    roster = roster_of(cohort.entries)
    assert len(set(roster.patients)) == 3
    assert roster.units[0] == roster.units[1] != roster.units[2]
    assert "2 patients share an id" in cohort.notes[0]
    assert one_patient(read(file).patient for file in files[:2]) is None


@pytest.mark.parametrize("headers", ONE.values(), ids=ONE)
def test_one_person_written_two_ways_stays_one(write, headers):
    files = write(*headers)
    (subject,) = {entry.subject for entry in load_inputs(files, rule=SubjectRule())}
    assert subject.startswith("patient-")
    assert one_patient(read(file).patient for file in files)


def test_a_scan_that_could_be_of_either_joins_neither(write):
    files = write({}, {"sex": "M"}, {"sex": "F"}, {})
    subjects = [entry.subject for entry in load_inputs(files, rule=SubjectRule())]
    assert len(set(subjects)) == 3 and subjects[0] == subjects[3]


def test_an_id_that_everyone_bears_ties_no_one(write):
    files = write(*({"born": f"195{n}0407"} for n in range(6)))
    entries = load_inputs(files, rule=SubjectRule()).entries
    assert len(set(roster_of(entries, [read(file).patient for file in files]).units)) == 6


def test_a_pseudonym_travels_with_its_identity_and_without_the_name(write):
    (file,) = write(FULL)
    sent = pickle.dumps(read(file).patient)
    assert pickle.loads(sent).identity == read(file).patient.identity
    assert not any(word in sent.lower() for word in (b"ller", b"19500407", b"north"))


def test_a_manifests_id_does_not_join_headers_that_disagree(write, tmp_path):
    studies = [{"id": name, "name": name} for name in ("anon1", "anon2")]
    files = write(*TWO["father and son"], *studies)
    cohort = listed(tmp_path, "subject", files, ["p1", "p1", "p2", "p2"])
    assert [entry.subject for entry in cohort] == ["p1 (1)", "p1 (2)", "p2", "p2"]
    assert len(set(roster_of(cohort.entries).units)) == 2


def test_two_manifest_ids_over_one_header_id_are_tied(write, tmp_path):
    files = write(FULL, {}, {"id": "2"}, {"id": "3"})
    cohort = listed(tmp_path, "subject", files, "abcd")
    units = roster_of(cohort.entries, [read(file).patient for file in files]).units
    assert units[0] == units[1] and len(set(units)) == 3


def test_ids_reused_between_sources(tmp_path):
    files = [tmp_path / f"{n}.png" for n in range(5)]
    rows = ["1,North", "1,South", "1,north", "2,North", "3,South"]
    cohort = listed(tmp_path, "subject,hospital", files, rows)
    subjects = ["1 (north)", "1 (south)", "1 (north)", "2", "3"]
    assert [entry.subject.lower() for entry in cohort] == subjects
    assert [
        entry.subject.lower() for entry in load_inputs(tmp_path, rule=SubjectRule())
    ] == subjects
    assert len(set(roster_of(cohort.entries).units)) == 3


def test_a_site_on_the_chest_is_no_hospital(tmp_path):
    files = [tmp_path / f"{n}.png" for n in range(3)]
    cohort = listed(tmp_path, "subject,site", files, ["1,L1", "1,R2", "1,left upper"])
    assert {entry.subject for entry in cohort} == {"1"}


def test_a_placeholder_in_a_manifest_is_no_id(write, tmp_path):
    with pytest.raises(CohortError, match=r"row 3.*no patient id"):
        listed(tmp_path, "subject", write({"id": ""}, {"id": ""}), ["p1", "Unknown"])
