"""A node as its own process, with DCMTK as the scanner and the PACS."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from chest_films import synthetic_film
from pydicom import dcmread

import pleura
from pleura.scans.reader import read

PATIENT = {
    "SpecificCharacterSet": "ISO_IR 100",
    "PatientName": "Conceição^Zoë",
    "PatientID": "MRN7351902",
    "StudyInstanceUID": "1.2.5",
}


def _until(condition, what="the condition"):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.02)
    return found


@pytest.fixture
def until():
    return _until


@pytest.fixture(scope="session")
def dcmtk_folder():
    """pynetdicom installs programs of the same names, but no dsrdump."""
    if not (dsrdump := shutil.which("dsrdump")):
        pytest.skip("needs DCMTK (apt install dcmtk)")
    return Path(dsrdump).parent


@pytest.fixture
def dcmtk(dcmtk_folder):
    def call(program, *arguments):
        return subprocess.run(
            [dcmtk_folder / program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=120,
            env=os.environ | {"TCP_NODELAY": "1"},
        )

    return call


@pytest.fixture
def spawn():
    started = []

    def spawn(*arguments, **options):
        started.append(subprocess.Popen([*map(str, arguments)], **options))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.wait()


class Node:
    def __init__(self, process, log_file, spool, dcmtk):
        self.process, self._log_file, self.spool, self._dcmtk = process, log_file, spool, dcmtk
        self.port = int(self.logged(r"listening on 127.0.0.1 port (\d+)")[0])

    @property
    def log(self):
        return self._log_file.read_text()

    def logged(self, pattern, times=1):
        def matches():
            assert self.process.poll() is None, self.log
            return len(found := re.findall(pattern, self.log)) >= times and found

        return _until(matches, pattern)

    def call(self, program, *arguments, calling="SCANNER", called="PLEURA"):
        titles = ("-aet", calling, "-aec", called)
        return self._dcmtk(program, "-v", *titles, "127.0.0.1", self.port, *arguments)

    def store(self, *arguments, **titles):
        """The statuses, in DCMTK's words."""
        said = self.call("storescu", "--required", "--no-halt", *arguments, **titles).stdout
        return re.findall(r"Store Response \((.*)\)", said)

    def held(self):
        return list(self.spool.rglob("*.dcm"))

    def drained(self):
        stages = [self.spool / name for name in ("gathering", "working", "outbox")]
        _until(lambda: not any(any(stage.iterdir()) for stage in stages), "an empty spool")

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(30)


@pytest.fixture
def start_node(spawn, dcmtk, tmp_path):
    def start(model, *arguments, **environment):
        log, spool = tmp_path / f"{time.monotonic_ns()}.log", tmp_path / "spool"
        with log.open("wb") as file:
            process = spawn(
                *(sys.executable, "-m", "pleura", "node", model, "--caller", "SCANNER"),
                *("--port", 0, "--spool", spool, *arguments),
                stdout=file,
                stderr=file,
                env=os.environ | environment,
            )
        return Node(process, log, spool, dcmtk)

    return start


@pytest.fixture
def pacs_port():
    """Free, until `start_pacs` is called."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def start_pacs(spawn, dcmtk, dcmtk_folder, pacs_port, tmp_path):
    def start(*arguments):
        """It keeps every object under a new name, so that one sent twice would show."""
        (folder := tmp_path / "pacs").mkdir(exist_ok=True)
        options = ("-aet", "PACS", "-od", folder, "--unique-filenames", "-fe", ".dcm", *arguments)
        spawn(dcmtk_folder / "storescp", *options, pacs_port)
        _until(lambda: dcmtk("echoscu", "127.0.0.1", pacs_port).returncode == 0, "the PACS")
        return folder

    return start


@pytest.fixture
def results_in():
    def results_in(folder, modality="SR"):
        return [one for one in map(dcmread, folder.glob("*.dcm")) if one.Modality == modality]

    return results_in


@pytest.fixture
def findings():
    def findings(report):
        """The measurement group's values, by name."""
        found = {}
        for item in report.ContentSequence[-1].ContentSequence[0].ContentSequence:
            name = item.ConceptNameCodeSequence[0].CodeMeaning
            if item.ValueType == "NUM":
                found[name] = float(item.MeasuredValueSequence[0].NumericValue)
            elif item.ValueType == "CODE":
                found[name] = item.ConceptCodeSequence[0].CodeMeaning
            elif item.ValueType == "IMAGE":
                source = item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
                found.setdefault("Sources", []).append(source)
            else:
                found[name] = item.get("TextValue")
        return found

    return findings


@pytest.fixture(scope="session")
def synthetic_clips(synthetic_manifest):
    entries = pleura.load_cohort(synthetic_manifest).entries[::4]
    return [(read(entry.path).frames() * 255).round().astype(np.uint8) for entry in entries]


@pytest.fixture
def write_cine(write_dicom, synthetic_clips):
    def write(number=0, pixels=None, **attributes):
        usual = {**PATIENT, "Modality": "US", "SeriesInstanceUID": "1.2.6", "FrameTime": 40}
        pixels = synthetic_clips[number] if pixels is None else pixels
        return write_dicom(pixels, **usual | attributes)

    return write


def _synthetic_ct(seed, mottled):
    """Five slices in Hounsfield units."""
    films = [synthetic_film(5 * seed + place, mottled=mottled)[0] for place in range(5)]
    return (np.array(films) / 255 * 1500 - 1350).clip(-1024).astype(np.int16)


@pytest.fixture
def ct_slices(write_series):
    return write_series(_synthetic_ct(99, True), **PATIENT)


@pytest.fixture(scope="session")
def ct_model(tmp_path_factory):
    import nibabel

    folder, lines = tmp_path_factory.mktemp("synthetic-ct"), ["path,label,subject"]
    for seed in range(10):
        volume = _synthetic_ct(seed, seed % 2 == 1).T[::-1, ::-1]
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(folder / f"{seed}.nii")
        lines.append(f"{seed}.nii,{('clear', 'mottled')[seed % 2]},synthetic-{seed}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    settings = {"refuse_unfamiliar": False}
    pleura.train(folder, "kurtosis-entropy", settings=settings, stress=0).save(folder / "ct.pleura")
    return folder / "ct.pleura"
