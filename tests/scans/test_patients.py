import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from pleura.scans import patients
from pleura.scans.finding import Location
from pleura.scans.patients import Patient, header_patient
from pleura.scans.reader import read


def patient_at(path):
    return header_patient(Location(path, (path,)))


def run_python(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_ids_appear_only_as_pseudonyms(write_dicom, picture, monkeypatch):
    paths = [
        write_dicom(picture, PatientID=id, PatientName="Doe^Jo") for id in ("M71", "M71", "M72")
    ]
    first, same, other = (read(path).patient for path in paths)
    assert re.fullmatch("patient-[0-9a-f]{12}", first)
    assert first == same == patient_at(paths[0]).pseudonym != other
    assert not re.search("M71|Doe", repr(read(paths[0])) + repr(patient_at(paths[0])))
    monkeypatch.setenv("PLEURA_PSEUDONYM_KEY", "another")
    assert read(paths[0]).patient != first


@pytest.mark.parametrize("id", [None, "", "ANONYMOUS", "Anonymized", "n/a", "0000", "Patient ID"])
def test_a_placeholder_groups_nothing(write_dicom, picture, id):
    assert read(write_dicom(picture, PatientID=id)).patient is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("export/MRN_4471/1.dcm", "export/***/1.dcm"),
        ("MULLER_LI_2020/list", "***_2020/list"),
        ("limüller/mu\u0308ller", "***/***"),
        ("Li/12/120/slice12", "***/***/120/slice***"),
    ],
)
def test_redaction(text, expected):
    patient = Patient.from_header(lambda _: "", ["MRN-4471", "12"], ["Müller^Li^A"])
    assert patient.redact(text) == expected


def test_the_patient_of_a_damaged_or_missing_file(tmp_path, write_dicom, picture):
    path = write_dicom(picture, PatientID="M71", PatientName="Doe^Jo")
    path.write_bytes(path.read_bytes()[:-560])
    assert patient_at(path).redact("Doe/M71") == "***/***"
    assert patient_at(tmp_path / "gone") is None


def test_a_still_loads_neither_pydicom_nor_nibabel(tmp_path):
    Image.new("L", (8, 6)).save(tmp_path / "a.png")
    program = (
        "import sys, pathlib; from pleura.scans import finding, patients, reader;"
        "(found,) = finding.locate_scans(pathlib.Path(sys.argv[1])); reader.read(found).frames();"
        "print(patients.header_patient(found), {'pydicom', 'nibabel'} & set(sys.modules))"
    )
    assert run_python(program, tmp_path).stdout.strip() == "None set()"


@pytest.mark.filterwarnings("ignore:.*(Invalid value|exceeds)")
def test_pydicom_quotes_no_value(write_dicom, picture):
    path = write_dicom(picture, PatientID="M71" * 30, SOPClassUID="M71")
    program = (
        "import sys, logging; logging.basicConfig(level=0); from pleura.scans.reader import read;"
        "print(read(sys.argv[1]).frames().shape)"
    )
    printed = run_python(program, path)
    assert (printed.stdout.strip(), "M71" in printed.stderr) == ("(1, 16, 32)", False)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.delenv("PLEURA_PSEUDONYM_KEY")
    monkeypatch.setattr(patients, "user_config_path", lambda *_, **__: tmp_path / "config")
    return tmp_path / "config"


def test_the_key_is_made_once_and_is_private(config):
    def as_a_new_process(_):
        patients._stored_key.cache_clear()
        return patients._keyed_hash("M71")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(as_a_new_process, range(32)))) == 1
    (key,) = config.iterdir()
    assert sys.platform == "win32" or not key.stat().st_mode & 0o077


def test_an_unwritable_home_gives_a_key_for_this_process(config):
    config.write_text("a file in the folder's place")
    assert patients._keyed_hash("M71") == patients._keyed_hash("M71") != patients._keyed_hash("M72")
