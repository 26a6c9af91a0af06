"""Clinical values as the page shows them: what to type, and how what was typed is used."""

from collections.abc import Mapping

from pleura.apps.answers import choices_of, codings_of
from pleura.apps.web.replies import ClinicalField, ClinicalReading
from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.numbers import in_weeks
from pleura.cohorts.spelling import is_unrecorded, role_of
from pleura.models.model import Model


def fields_of(model: Model) -> list[ClinicalField]:
    """Each value that the model needs, with its unit and the training patients' range."""
    choices, ranges = choices_of(model), model.classifier.population.clinical.columns
    return [
        ClinicalField(
            name=name,
            kind=kind,
            categories=sorted(choices.get(name, ())),
            unit=_unit(name, kind),
            range=ranges.get(name),
            is_zone=role_of(name) == "zone",
        )
        for name, kind in model.clinical.items()
    ]


def readings_of(model: Model, typed: Mapping[str, str]) -> list[ClinicalReading]:
    """How each value is read, derived or imputed, or why it cannot be used."""
    fills = {coding.name: coding.fill for coding in codings_of(model) if coding.categories is None}
    choices, readings = choices_of(model), []
    # A fault of one field also spoils the ages that are worked out from it, so each is read alone.
    blank = dict.fromkeys(typed, "")
    values, shared_problems = read_typed_values(typed, model.clinical)
    for name, kind in model.clinical.items():
        text, value = typed.get(name, "").strip(), values[name]
        own_problems = read_typed_values(blank | {name: text}, {name: kind})[1]
        out_of_range = model.classifier.population.clinical.problem({name: value})
        if value is None:
            words = "unknown"
            if fill := fills.get(name):
                words += f"; filled in as {_in_words(name, kind, fill[0])}, the training median"
        elif isinstance(value, str):
            words = value if value in choices.get(name, ()) else "unknown to the model"
        else:
            words = _in_words(name, kind, value)
            if is_unrecorded(text):
                words += ", worked out from the other ages"
        problem = "; ".join(own_problems) or out_of_range
        readings.append(ClinicalReading(name=name, words=words, problem=problem))
    if shared_problems and not any(reading.problem for reading in readings):
        ages = [one for one in readings if _unit(one.name, model.clinical[one.name])]
        (ages or readings)[-1].problem = "; ".join(shared_problems)
    return readings


def _unit(name: str, kind: ClinicalKind) -> str:
    if kind == ClinicalKind.WEEKS:
        return "weeks"
    return "days" if role_of(name) == "day_of_life" else ""


def _in_words(name: str, kind: ClinicalKind, value: float) -> str:
    number = in_weeks(value) if kind == ClinicalKind.WEEKS else f"{value:.10g}"
    return f"{number} {_unit(name, kind)}".strip()
