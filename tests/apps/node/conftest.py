"""A node as its own process, with DCMTK as the scanner and the PACS."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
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
def dciodvfy():
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy (apt install dicom3tools)")

    def errors_in(file):
        done = subprocess.run(["dciodvfy", file], capture_output=True, errors="replace")
        assert re.search(r"^(SCImage|\w+SR)$", done.stderr, re.MULTILINE), done.stderr
        return [line for line in done.stderr.splitlines() if "Error" in line]

    return errors_in


@pytest.fixture
def certificate(tmp_path):
    """Self-signed for 127.0.0.1, with its key in the same file."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")

    def make(name):
        file = tmp_path / f"{name}.pem"
        command = f"openssl req -x509 -nodes -days 1 -subj /CN={name} -newkey ec"
        arguments = ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", file, "-out", file]
        arguments += ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
        return file

    return make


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
    def findings(report, group=0):
        """A measurement group's values, by name."""
        found = {}
        for item in report.ContentSequence[-1].ContentSequence[group].ContentSequence:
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
def target_models(synthetic_manifest, quick, tmp_path_factory):
    """Of findings and of a score, on the features that `small_model` has cached."""
    table, folder = pd.read_csv(synthetic_manifest), tmp_path_factory.mktemp("targets")
    table["path"] = [str(synthetic_manifest.parent / path) for path in table["path"]]
    table["ill"], table["white"] = table["label"] != "normal", table["label"] == "rds"
    table["grade"] = table["label"].map({"normal": 0, "rds": 2, "consolidation": 3})
    for name, target in {"findings": ["ill", "white"], "score": "grade"}.items():
        cohort = pleura.load_cohort(table.drop(columns="label"), **{name: target})
        model = pleura.train(cohort, "dtcwt-lda", settings=quick, stress=0, folds=2)
        model.save(folder / f"{name}.pleura")
    return folder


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
    pleura.train(folder, "kurtosis-entropy", settings=settings, stress=0, folds=2).save(
        folder / "ct.pleura"
    )
    return folder / "ct.pleura"


@pytest.fixture
def spool(tmp_path):
    from pleura.apps.node.spool import Spool

    with closing(Spool(tmp_path / "spool", quiet_seconds=0, most_scans=3)) as spool:
        yield spool


@pytest.fixture
def receive(spool):
    from pleura.apps.node.receiving import enqueue

    def receive(*files):
        for file in files:
            enqueue(spool, shutil.copyfile(file, spool.incoming / "object"))

    return receive


@pytest.fixture
def answer(spool, findings):
    from pleura.apps.node.answering import Answerer
    from pleura.apps.node.clinical import ClinicalRule
    from pleura.apps.node.report import Author

    def answer(model, clinical=None, *, with_overlay=True):
        """Answer all that waits, and give the findings."""
        answerer = Answerer(
            model=pleura.load_model(model),
            author=Author.of(str(model), "0" * 32),
            clinical=clinical or ClinicalRule({}, {}),
            with_overlay=with_overlay,
            spool=spool,
        )
        before = set(spool.posted())
        while job := spool.take(0):
            answerer.handle(job)
        new = [job.results for job in spool.posted() if job not in before]
        return [findings(dcmread(results[0])) for results in new if results]

    return answer
