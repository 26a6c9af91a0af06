"""A form to a reply. This is the part that runs in a worker's thread."""

import json
from collections.abc import Mapping
from threading import Event
from typing import Any

from fastapi import HTTPException, Response

from pleura.apps.consulting import drawn
from pleura.apps.model_facts import scope_of
from pleura.apps.web.forms import Form
from pleura.apps.web.pictures import pictures_of
from pleura.apps.web.replies import Answer, PatientReply, ScanAnswer, Why
from pleura.apps.web.sent_scans import gather_scans
from pleura.cohorts.clinical import read_typed_values
from pleura.errors import PleuraError
from pleura.models.explaining import Explanation
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status, percent
from pleura.models.signs import ScanSigns, with_patient_sums

JSON = "application/json"


def answer_scan(model: Model, form: Form, abandoned: Event) -> Response:
    """As with the command's exit status, a refusal is an answer and an unusable file is not."""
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
        why = _why(explanation) if explanation else None
        parts = {"zone": scan.zone, "files": len(scan.files), "explanation": why}
        answers.append(ScanAnswer.model_validate(_answer(model, prediction) | parts))
        if scan.zone and explanation:
            zones.append(ScanSigns(path="", subject="one", zone=scan.zone, signs=explanation.signs))
    patient = model.pool(predictions)
    summed = with_patient_sums(zones)[0] if zones and patient.prediction else ScanSigns(path="")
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
    percents = {name: percent(chance) for name, chance in prediction.probabilities.items()}
    return {"row": prediction.row(model.classes), "percents": percents}


def _why(explanation: Explanation) -> Why:
    signs = explanation.signs
    return Why(
        rival=explanation.rival,
        reasons=[str(reason) for reason in explanation.reasons],
        signs=signs.in_words() if signs else [],
        grade=signs.grade if signs else None,
        pictures=drawn(pictures_of, explanation),
    )
