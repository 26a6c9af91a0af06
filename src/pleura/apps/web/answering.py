"""From uploaded files to a reply: finding the scans and predicting, in a worker thread."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from fastapi import HTTPException, Response
from fastapi.responses import JSONResponse

from pleura.apps.answers import Outcome, finding_states, outcome_of, scope_of
from pleura.apps.service import file_digest
from pleura.apps.web.clinical import fields_of, readings_of
from pleura.apps.web.pictures import explained
from pleura.apps.web.replies import Answer, PatientReply, ScanAnswer
from pleura.apps.web.uploads import STORED_NAME, Form, SentFile
from pleura.cohorts.clinical import read_typed_values
from pleura.errors import Message, PleuraError, parts_of
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status, percent
from pleura.models.signs import ScanSigns, with_patient_sums
from pleura.scans.archives import is_zip, on_disk
from pleura.scans.finding import grouped, locate_scans
from pleura.scans.picture_series import find_picture_series
from pleura.scans.scan import Modality

JSON = "application/json"
NO_ZONE = "file"
ZONES = ("R1", "R2", "R3", "L1", "L2", "L3")


@dataclass(frozen=True)
class SentScan:
    """The uploaded files that make one scan."""

    files: Sequence[SentFile]

    @property
    def zone(self) -> str | None:
        """The lung zone that its form field names, if any."""
        return self.files[0].field if self.files[0].field in ZONES else None

    def answer(self, model: Model, values: Mapping[str, str], *, explain: bool = False) -> Outcome:
        """Predict, with the sender's file names in the path and the reason."""
        paths = tuple(file.path for file in self.files)
        prediction, explanation = outcome_of(model, paths, values, explain=explain)
        names = {file.path.name.partition(".")[0]: file.name for file in self.files}
        renamed = partial(re.sub, STORED_NAME, lambda ours: names.get(ours[1], ours[0]))
        reason = Message.joined(Message(r.code, renamed(r)) for r in parts_of(prediction.reason))
        return replace(prediction, path=self.files[0].name, reason=reason), explanation

    def digest(self) -> str:
        """A hash of its first file, which shows that one clip was put in two zones."""
        stored = on_disk(first := self.files[0].path)
        return file_digest(stored) + str(first.relative_to(stored))


def gather_scans(
    files: Sequence[SentFile], modality: Modality | None
) -> tuple[list[SentScan], list[str]]:
    """The scans in the order sent, and the names of other files, such as a report."""
    scans = []
    for own in grouped(files, lambda file: file.field):
        scans += _scans_among(own, modality)
    used = {on_disk(file.path) for scan in scans for file in scan.files}
    order = {file.path: place for place, file in enumerate(files)}
    scans.sort(key=lambda scan: (order[on_disk(scan.files[0].path)], scan.files[0].path))
    return scans, [file.name for file in files if file.path not in used]


def _scans_among(files: Sequence[SentFile], modality: Modality | None) -> list[SentScan]:
    """Find the scans among stored uploads, as `pleura predict` finds them in a folder."""
    by_path = {file.path: file for file in files}

    def as_sent(path: Path) -> SentFile:
        sent = by_path[on_disk(path)]
        name = "/".join([sent.name, *path.relative_to(sent.path).parts])
        return replace(sent, name=name, path=path)

    found: list[tuple[Path, ...]] = []
    if len(files) > 1 or is_zip(files[0].path):
        found = [one.files for one in locate_scans(files[0].root, modality)]
    # Uploads are stored under numbers, so only the sender's names can show a series of pictures.
    lone = [by_path[paths[0]] for paths in found if paths[0] in by_path and len(paths) == 1]
    for siblings in grouped(lone if modality == Modality.CT else (), lambda one: one.path.parent):
        if series := find_picture_series({file.path: file.name for file in siblings}):
            found = [series, *(paths for paths in found if paths[0] not in series)]
    # If nothing is a scan, each file gets a row that says why.
    return [SentScan([as_sent(path) for path in paths]) for paths in found] or [
        SentScan([file]) for file in files
    ]


def answer_scan(model: Model, form: Form, abandoned: Event) -> Response:
    """One scan's row. Only an unusable file or value is an HTTP error; a refusal is not."""
    _check_fields(model, form.values)
    scans, _ = gather_scans(form.files, model.modality)
    if len(scans) > 1:
        raise HTTPException(422, f"These files are {len(scans)} scans. Send them to /patient.")
    prediction, _ = scans[0].answer(model, form.values)
    status = 422 if prediction.status == Status.ERROR else 200
    return Response(json.dumps(prediction.row(model.classes)), status, media_type=JSON)


def answer_patient(
    model: Model, form: Form, abandoned: Event, *, explain: bool, most_scans: int, model_id: str
) -> Response:
    """The rows of one patient's scans, and their pooled answer."""
    _check_fields(model, form.values)
    scans, left_out = gather_scans(form.files, model.modality)
    if len(scans) > most_scans:
        raise HTTPException(413, f"These are {len(scans)} scans. Send at most {most_scans}.")
    predictions, answers, zones = [], [], []
    zone_fields = [field.name for field in fields_of(model) if field.is_zone]
    for scan in scans:
        if abandoned.is_set():
            raise HTTPException(400, "The sender has gone.")
        own = dict.fromkeys(zone_fields, scan.zone) if scan.zone else {}
        prediction, explanation = scan.answer(model, form.values | own, explain=explain)
        predictions.append(prediction)
        shown = explained(explanation) if explanation else None
        parts = {"zone": scan.zone, "files": len(scan.files), "explanation": shown}
        answers.append(ScanAnswer.model_validate(_answer(model, prediction) | parts))
        if scan.zone and explanation:
            zones.append(ScanSigns(path="", subject="one", zone=scan.zone, signs=explanation.signs))
    patient = model.pool(predictions)
    places = range(len(scans)) if len(scans) > 1 else ()
    repeated = [same for same in grouped(places, lambda at: scans[at].digest()) if len(same) > 1]
    answered = zones and patient.prediction is not None and not repeated
    summed = with_patient_sums(zones)[0] if answered else ScanSigns(path="")
    reply = PatientReply(
        patient=Answer.model_validate(_answer(model, patient)),
        scans=answers,
        values=readings_of(model, form.values),
        repeated=repeated,
        model_id=model_id,
        left_out=left_out,
        grade_sum=summed.patient_grade_sum,
        graded_zones=summed.patient_zones,
        scope=scope_of(model.card),
        notice=model.card.notice,
    )
    return Response(reply.model_dump_json(), media_type=JSON)


def answer_values(model: Model, form: Form, abandoned: Event) -> Response:
    """How the model would use these clinical values."""
    _check_fields(model, form.values)
    return JSONResponse([reading.model_dump() for reading in readings_of(model, form.values)])


def _check_fields(model: Model, values: Mapping[str, str]) -> None:
    """Reject a request that lacks a field. An unreadable value is reported in the row."""
    try:
        read_typed_values(values, model.clinical)
    except PleuraError:
        needed = ", ".join(model.clinical)
        advice = "Send each once, and empty if it is unknown."
        raise HTTPException(422, f"This model needs the fields {needed}. {advice}") from None


def _answer(model: Model, prediction: Prediction) -> dict[str, Any]:
    percents = {name: percent(share) for name, share in prediction.probabilities.items()}
    findings = finding_states(model, prediction)
    return {"row": prediction.row(model.classes), "percents": percents, "findings": findings}
