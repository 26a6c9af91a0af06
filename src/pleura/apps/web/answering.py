"""From uploaded files to a reply: finding the scans, predicting and drawing, in a worker thread."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Any

import cv2
import numpy as np
from fastapi import HTTPException, Response

from pleura.apps.answers import Outcome, drawn, outcome_of, scope_of
from pleura.apps.web.replies import Answer, PatientReply, Pictures, ScanAnswer, ScanExplanation
from pleura.apps.web.uploads import Form, SentFile
from pleura.cohorts.clinical import read_typed_values
from pleura.errors import Message, PleuraError, ScanError, parts_of
from pleura.imaging.resizing import grey_within
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status, percent
from pleura.models.saliency import Explanation
from pleura.models.signs import ScanSigns, with_patient_sums
from pleura.reports.encoding import Pixels, picture_url
from pleura.reports.explanation_picture import draw_evidence
from pleura.reports.sign_drawing import draw_signs, m_mode_strip
from pleura.scans.archives import is_zip, on_disk
from pleura.scans.finding import is_litter, locate_scans
from pleura.scans.picture_series import find_picture_series
from pleura.scans.scan import Modality, Scan

JSON = "application/json"
NO_ZONE = "file"
ZONES = ("R1", "R2", "R3", "L1", "L2", "L3")

SIDE = 560
MOST_FRAMES, MOST_PIXELS = 60, 60_000_000
PLAYED_RATE, ASSUMED_RATE = 15, 20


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
        names = {file.path.name: file.name for file in self.files}
        renamed = partial(re.sub, r"upload-\d+", lambda ours: names.get(ours[0], ours[0]))
        reason = Message.joined(Message(r.code, renamed(r)) for r in parts_of(prediction.reason))
        return replace(prediction, path=self.files[0].name, reason=reason), explanation


def gather_scans(
    files: Sequence[SentFile], modality: Modality | None
) -> tuple[list[SentScan], list[str]]:
    """The scans in the order sent, and the names of files that are none, such as a report."""
    scans = []
    for field in dict.fromkeys(file.field for file in files):
        scans += _scans_among([file for file in files if file.field == field], modality)
    used = {on_disk(file.path) for scan in scans for file in scan.files}
    scans.sort(key=lambda scan: (on_disk(scan.files[0].path).name, scan.files[0].path))
    return scans, [file.name for file in files if file.path not in used]


def _scans_among(files: Sequence[SentFile], modality: Modality | None) -> list[SentScan]:
    by_path = {file.path: file for file in files}

    def as_sent(path: Path) -> SentFile:
        sent = by_path[on_disk(path)]
        name = "/".join([sent.name, *path.relative_to(sent.path).parts])
        return replace(sent, name=name, path=path)

    # Uploads are stored under numbers, so only the sender's names can show a series of pictures.
    names = {file.path: file.name for file in files if not _is_litter(file)}
    found = [find_picture_series(names)] if modality == Modality.CT else []
    taken = set(chain(*found))
    for file in filter(is_zip, by_path):
        with suppress(ScanError):  # It then gets a row that says why.
            if zipped := locate_scans(file, modality):
                found += [location.files for location in zipped]
                taken.add(file)
    if len(files) > max(len(taken), 1):
        others = locate_scans(files[0].path.parent)
        found += [one.files for one in others if on_disk(one.files[0]) not in taken]
    scans = [SentScan([as_sent(path) for path in paths]) for paths in found]
    scans = [scan for scan in scans if not all(map(_is_litter, scan.files))]
    # If nothing is a scan, each file gets a row that says why.
    return scans or [SentScan([file]) for file in files]


def _is_litter(file: SentFile) -> bool:
    return is_litter(PurePosixPath(file.name).name)


def answer_scan(model: Model, form: Form, abandoned: Event) -> Response:
    """One scan's row. As for the command's exit status, only an unusable file is an error."""
    _check_fields(model, form.values)
    scans, _ = gather_scans(form.files, model.modality)
    if len(scans) > 1:
        raise HTTPException(422, f"These files are {len(scans)} scans. Send them to /patient.")
    prediction, _ = scans[0].answer(model, form.values)
    status = 422 if prediction.status == Status.ERROR else 200
    return Response(json.dumps(prediction.row(model.classes)), status, media_type=JSON)


def answer_patient(
    model: Model, form: Form, abandoned: Event, *, explain: bool, most_scans: int
) -> Response:
    """The rows of one patient's scans, and their pooled answer."""
    _check_fields(model, form.values)
    scans, left_out = gather_scans(form.files, model.modality)
    if len(scans) > most_scans:
        raise HTTPException(413, f"These are {len(scans)} scans. Send at most {most_scans}.")
    predictions, answers, zones = [], [], []
    for scan in scans:
        if abandoned.is_set():
            raise HTTPException(400, "The sender has gone.")
        own = {"zone": scan.zone} if scan.zone and "zone" in model.clinical else {}
        prediction, explanation = scan.answer(model, form.values | own, explain=explain)
        predictions.append(prediction)
        explained = _explained(explanation) if explanation else None
        parts = {"zone": scan.zone, "files": len(scan.files), "explanation": explained}
        answers.append(ScanAnswer.model_validate(_answer(model, prediction) | parts))
        if scan.zone and explanation:
            zones.append(ScanSigns(path="", subject="one", zone=scan.zone, signs=explanation.signs))
    patient = model.pool(predictions)
    answered = zones and patient.prediction is not None
    summed = with_patient_sums(zones)[0] if answered else ScanSigns(path="")
    reply = PatientReply(
        patient=Answer.model_validate(_answer(model, patient)),
        scans=answers,
        left_out=left_out,
        grade_sum=summed.patient_grade_sum,
        graded_zones=summed.patient_zones,
        scope=scope_of(model.card),
        notice=model.card.notice,
    )
    return Response(reply.model_dump_json(), media_type=JSON)


def _check_fields(model: Model, values: Mapping[str, str]) -> None:
    """A value that cannot be read is the row's error, but one that is absent is the request's."""
    try:
        read_typed_values(values, model.clinical)
    except PleuraError:
        needed = ", ".join(model.clinical)
        advice = "Send each once, and empty if it is unknown."
        raise HTTPException(422, f"This model needs the fields {needed}. {advice}") from None


def _answer(model: Model, prediction: Prediction) -> dict[str, Any]:
    percents = {name: percent(share) for name, share in prediction.probabilities.items()}
    return {"row": prediction.row(model.classes), "percents": percents}


def _explained(explanation: Explanation) -> ScanExplanation:
    signs = explanation.signs
    return ScanExplanation(
        explained=explanation.explained,
        rival=explanation.rival,
        reasons=[str(reason) for reason in explanation.reasons],
        signs=signs.in_words() if signs else [],
        grade=signs.grade if signs else None,
        pictures=drawn(_pictures_of, explanation),
    )


def _pictures_of(explanation: Explanation) -> Pictures:
    scan, signs = explanation.scan, explanation.signs
    numbers, rate = played_frames(scan, signs.frame if signs else explanation.frame)
    frames = [grey_within(frame, SIDE) for frame in scan.frames(numbers)]
    shape = frames[0].shape

    def evidence_on(level: int) -> Pixels:
        return draw_evidence(np.full((*shape, 3), 255 * level, np.uint8), explanation.evidence)

    signs_layer = signs and _layer(
        lambda level: draw_signs(np.full(shape, level, np.float32), signs, SIDE)
    )
    strip = m_mode_strip(signs) if signs else None
    return Pictures(
        frames=[picture_url(frame, "jpeg") for frame in frames],
        numbers=list(numbers),
        frame_count=scan.frame_count,
        frames_a_second=rate,
        evidence=_layer(evidence_on),
        evidence_frame=explanation.frame,
        signs=signs_layer,
        signs_frame=signs.frame if signs else None,
        m_mode=None if strip is None else picture_url(strip, "jpeg"),
    )


def played_frames(scan: Scan, key: int) -> tuple[range, float | None]:
    """Evenly spaced, with `key` among them: a few seconds of a clip, or all through a volume."""
    most = max(1, min(MOST_FRAMES, MOST_PIXELS // (scan.shape[0] * scan.shape[1])))
    moves = scan.frame_count > 1 and scan.modality != Modality.CT
    rate = scan.frame_rate or ASSUMED_RATE
    step = max(1, round(rate / PLAYED_RATE)) if moves else -(-scan.frame_count // most)
    numbers = range(key % step, scan.frame_count, step)
    first = max(0, min(key // step - most // 2, len(numbers) - most))
    return numbers[first : first + most], rate / step if moves else None


def _layer(draw_on: Callable[[int], Pixels]) -> str:
    """A drawing without its ground. How it differs on black and on white gives its opacity."""
    on_black, on_white = draw_on(0), draw_on(1)
    opacity = cv2.bitwise_not(cv2.cvtColor(cv2.subtract(on_white, on_black), cv2.COLOR_RGB2GRAY))
    layer = cv2.cvtColor(cv2.merge([on_black, opacity]), cv2.COLOR_mRGBA2RGBA)
    return picture_url(np.asarray(layer))
