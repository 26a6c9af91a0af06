"""What a journal asks for: participants, exclusions, a methods paragraph and a checklist."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from pleura.cohorts.spelling import header_key, role_of
from pleura.errors import Abstention, parts_of
from pleura.evaluation.bootstrap import RESAMPLES
from pleura.evaluation.results import RecipeResult
from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS, NEVER_TESTED, Scheme
from pleura.evaluation.subgroups import NOT_GIVEN, is_measurement, subgroups
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes
from pleura.reports import wording
from pleura.reports.sections import Table
from pleura.reports.wording import capital
from pleura.scans.scan import Modality
from pleura.study import Study
from pleura.version import __version__

_DEMOGRAPHIC = re.compile(
    r"(patients?)?(age(in)?(years|months|days|yrs|y)?|sex|gender|ethnicity|race|bmi|height"
    r"|(birth)?weight(kg|g)?|smok(er|ing))|idade|edad|sexo"
)
_AGES = ("gestational_age", "corrected_age", "day_of_life")
_SCANS = {Modality.XRAY: "chest radiographs", Modality.CT: "chest CT scans"}
_CALIBRATION = {
    "classes": "temperature scaling",
    "findings": "Platt scaling",
    "score": "linear recalibration",
}
_TRIPOD = """1 Title; 2 Abstract; 3a-c Background; 4 Objectives; 5a Data sources; 5b Dates;
6a-c Setting, eligibility and treatments; 7 Data preparation; 8a Outcome; 8b-c Outcome assessors
and blinding; 9a-c Predictors; 10 Sample size; 11 Missing data; 12a-b Partitioning and handling of
predictors; 12c Model and internal validation; 12d Heterogeneity between clusters; 12e Performance
measures; 12f Model updating; 12g Calculating predictions; 13 Class imbalance; 14 Fairness;
15 Model output; 16 Training versus evaluation; 17 Ethical approval; 18a-e Funding, conflicts,
protocol, registration and data sharing; 18f Code sharing; 19 Patient and public involvement;
20a Flow of participants; 20b Characteristics of participants; 20c Comparison with development
data; 21 Numbers in each analysis; 22 Model specification; 23a Model performance; 23b Heterogeneity
in performance; 24 Results of model updating; 25 Interpretation; 26 Limitations; 27a-c Usability"""


def participants(study: Study) -> Iterator[Table]:
    """Patients by class. Each is described by their first scan; no single value is shown."""
    roster, cohort = study.roster, study.intake.cohort
    headers = cohort.table.headers if cohort.table else []
    if any(header_key(one) == "width" for one in headers):  # Then the height is the picture's.
        headers = [one for one in headers if header_key(one) != "height"]
    usual = [
        one for one in headers if _DEMOGRAPHIC.fullmatch(header_key(one)) or role_of(one) in _AGES
    ]
    named = [*cohort.clinical, *study.protocol.by, *usual]
    once = {role_of(name) or header_key(name.split(":")[0]): name for name in reversed(named)}
    columns = {name: study.column(name) for name in named if name in once.values()}
    tested = study.folds != NEVER_TESTED
    parts = (
        {"Participants": tested} if tested.all() else {"Training set": ~tested, "Test set": tested}
    )
    for caption, part in parts.items():
        sides = [*(part & (roster.labels == code) for code in range(len(roster.classes))), part]
        firsts = [
            np.flatnonzero(side)[np.unique(roster.patients[side], return_index=True)[1]]
            for side in sides
        ]
        rows: list[list[object]] = [["Patients", *map(len, firsts)]]
        rows.append(["Scans", *(int(side.sum()) for side in sides)])
        for name, values in columns.items():
            if is_measurement(values):
                numbers = np.array(values, float)
                rows.append([f"{name}, mean (SD)", *(_mean(numbers[one]) for one in firsts)])
                groups = {NOT_GIVEN: np.flatnonzero(np.isnan(numbers))}
            else:
                groups = subgroups(values, roster.patients)
            for group, scans in groups.items():
                if np.isin(firsts[-1], scans).any():
                    title = f"{name}: {'missing or unreadable' if group == NOT_GIVEN else group}"
                    rows.append([title, *(_share(np.isin(one, scans)) for one in firsts)])
        yield Table("participants", caption, ["", *roster.classes, "All"], rows)


def headcounts(study: Study) -> Iterator[Table]:
    """Patients and scans of each class, by source and by fold."""
    roster, classes = study.roster, len(study.roster.classes)

    def cells(scans: Codes) -> Iterator[str]:
        patients = count_by_class(roster.labels[scans], roster.patients[scans], classes)
        sizes = np.bincount(roster.labels[scans], minlength=classes)
        return (f"{count:,} ({size:,})" for count, size in zip(patients, sizes, strict=True))

    sources = subgroups(study.column("source"), roster.patients, fewest=1)
    for column, groups in ("source", sources), ("test fold", study.subgroups.get("test fold", {})):
        if len(groups) > 1:
            rows = [[name, *cells(scans)] for name, scans in groups.items()]
            caption = f"Patients (scans) by {column}"
            yield Table(f"patients-by-{column}", caption, ["", *roster.classes], rows)


def flow(study: Study) -> Table:
    """The flow table, from the scans that were listed to those that were tested."""
    skipped, patients = study.intake.skipped, study.roster.patients
    listed = [*study.roster.entries, *(entry for entry, _ in skipped)]
    subjects = {entry.subject for entry in listed} - {""}
    rows: list[list[object]] = [["Listed", len(listed), len(subjects)]]
    causes = Counter(
        ("refused" if isinstance(error, Abstention) else "unusable", _cause(error.reason))
        for _, error in skipped
    )
    rows += [[f"Excluded as {how}: {why}", count, ""] for (how, why), count in causes.most_common()]
    tested = study.folds != NEVER_TESTED
    for title, part in {"Used for training only": ~tested, "Tested": tested}.items():
        if part.any():
            rows.append([title, int(part.sum()), len(set(patients[part]))])
    return Table("flow", "Flow of scans and patients", ["", "Scans", "Patients"], rows)


def refusals(study: Study, result: RecipeResult) -> Table:
    """The refused scans by reason. Those that could be measured stay in the metrics."""
    skipped = study.intake.skipped
    unmeasured = [error.reason for _, error in skipped if isinstance(error, Abstention)]
    sides: dict[str, Iterable[str]] = {"no": unmeasured, "yes": result.validation.refusals.values()}
    rows = [
        [capital(cause), count, counted]
        for counted, reasons in sides.items()
        for cause, count in Counter(map(_cause, reasons)).most_common()
    ]
    return Table("refusals", "Refusals by reason", ["Reason", "Scans", "In the metrics"], rows)


def methods(study: Study) -> dict[str, str]:
    """The sentences of a methods paragraph, by the TRIPOD+AI item that each answers."""
    roster, protocol, kind = study.roster, study.protocol, study.target.kind
    sources = len({entry.source for entry in roster.entries} - {""})
    scans = _SCANS.get(study.intake.modality, "lung ultrasound scans")
    results, names = study.results, [one.question.name for one in study.results[0].questions]
    outcome = {
        "classes": f"one of the classes {_listed(roster.classes)}",
        "findings": f"the presence of {_listed(names)}",
        "score": f"the score {getattr(study.target, 'column', '')}",
    }[kind]
    clinical, excluded = results[0].classifier.clinical, len(study.intake.skipped)
    patients = f"{roster.patients.max() + 1:,} patients"
    origin = f" from {sources} sources" if sources > 1 else ""
    told = {
        "5a": f"We analysed {len(roster.entries):,} {scans} of {patients}{origin}.",
        "7": f"We excluded {excluded:,} more that could not be read or measured."
        if excluded
        else "No scan was excluded.",
        "8a": f"The outcome was {outcome}.",
        "9a-c": f"The predictors were {_listed(['the images', *clinical])}.",
        **_fitting(study),
    }
    if any(None in entry.clinical.values() for entry in roster.entries):
        told["11"] = "Missing clinical values were imputed from the model's training patients."
    if kind == "findings" and np.isnan(roster.truth).any():
        known = "Each finding was evaluated on the scans where it was known."
        told["11"] = f"{told.get('11', '')} {known}".strip()
    if any("subject" in one.distinct_levels for one in results[0].questions):
        pools = _listed(wording.POOL_NAMES[one.classifier.pool] for one in results)
        told["12g"] = f"A patient's prediction was {pools}."
    told["12e"] = _statistics(study)
    if columns := [name for name in study.subgroups if name != "test fold"]:
        told["14"] = f"Performance was also estimated in subgroups by {_listed(columns)}."
    told["18f"] = f"The analysis used Pleura {__version__} with the seed {protocol.seed}."
    return told


def checklist(study: Study) -> Table:
    """TRIPOD+AI, answered where the run tells the answer."""
    known = methods(study) | {
        "20a": "See the flow of scans and patients, in The cohort.",
        "20b": "See the table of participants, in The cohort.",
        "21": "See The cohort.",
        "22": "See Settings and versions. The model file holds the whole model.",
        "23a": " ".join(wording.headline(study, result) for result in study.results),
    }
    if "source" in study.subgroups:
        known |= {"12d": "Performance was estimated for each source.", "23b": "See Subgroups."}
    if study.is_adaptation:
        known["24"] = " ".join([*wording.comparisons(study), *study.notes])
    else:
        known |= dict.fromkeys(("12f", "24"), "Not applicable: no model was updated.")
    if study.cautions:
        known["26"] = "See the warnings at the top, and add the limits of your design."
    items = (item.split(" ", 1) for item in " ".join(_TRIPOD.split()).split("; "))
    rows = [[item, topic, known.get(item, "For the authors")] for item, topic in items]
    return Table("tripod-ai", "", ["Item", "Topic", "Answer"], rows, kind="words")


def _fitting(study: Study) -> Mapping[str, str]:
    results, protocol, told = study.results, study.protocol, {}
    if study.is_adaptation and study.saved:
        return {
            "12f": f"The saved model ({study.saved.name}) was updated by refitting its "
            "calibration, thresholds, conformal prediction and out-of-distribution limits, and "
            "its last layer only if cross-validation showed a gain.",
            "12a-b": f"The updated model was evaluated by {study.testing}, so that no patient was "
            "used both to update and to test it. The original was tested on the same patients.",
        }
    if study.saved:
        return {
            "12c": f"The saved model ({study.saved.name}) was validated externally, as it was: "
            "no weight, calibration or threshold was fitted to these data."
        }
    told["12c"] = " ".join(
        f"The model {one.title} was as follows: {one.recipe.summary}"
        + (" Its classifier was replaced by our own estimator." if one.classifier.estimator else "")
        for one in results
    )
    repeated = f", repeated {protocol.repeats} times" if protocol.repeats > 1 else ""
    external = protocol.scheme == Scheme.EXTERNAL
    told["12a-b"] = (
        f"Performance was estimated {'on' if external else 'by'} {study.testing}{repeated}. No "
        "patient was on both sides of a split, and scaling, feature selection and tuning used "
        "training patients only."
    )
    if calibrated := [one for one in results if one.recipe.calibrate]:
        titles = _listed(one.title for one in calibrated)
        whose = f" of {titles}" if len(calibrated) < len(results) else ""
        rates = _listed(f"{one.recipe.error_rate:.0%}" for one in calibrated)
        told["15"] = (
            f"Predictions{whose} were calibrated by {_CALIBRATION[study.target.kind]} in an inner "
            f"cross-validation, which also set conformal prediction at an error rate of {rates}."
        )
    if study.target.kind == "classes":
        rules = (
            "the likeliest class"
            if one.questions[0].question.positive is None
            else f"positive at a probability over {wording.threshold_in_words(one.questions[0])}"
            for one in results
        )
        answer = f"The answer was {' or '.join(dict.fromkeys(rules))}."
        told["15"] = f"{told.get('15', '')} {answer}".strip()
        if equal := [one.title for one in calibrated if one.recipe.equal_priors]:
            told["13"] = f"The probabilities of {_listed(equal)} assume equally common classes."
    return told


def _statistics(study: Study) -> str:
    measures = "mean absolute error, Spearman's correlation and quadratic weighted kappa"
    exception = ""
    if study.target.kind != "score":
        measures = (
            "sensitivity, specificity, predictive values, likelihood ratios, the area under the "
            "ROC curve (AUC), the Brier score, calibration slope and intercept, and net benefit"
        )
        exception = ", or for calibration slope and intercept from cluster-robust standard errors"
    text = (
        f"We report {measures}. The 95% confidence intervals come from a Bayesian cluster "
        f"bootstrap of patients ({RESAMPLES:,} draws, with one pseudo-patient added){exception}. "
        "Scans that the model would refuse as out of distribution were kept in the metrics."
    )
    test = "paired differences in the same bootstrap draws"
    if study.protocol.repeats > 1:
        test = "Nadeau and Bengio's corrected t test"
    return f"{text} Methods were compared by {test}." if study.differences else text


def _listed(names: Iterable[str]) -> str:
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last


def _cause(reason: str) -> str:
    """A reason's code in words. Its own text may hold a path or one patient's age."""
    return next((part.code for part in parts_of(reason)), "other").replace("_", " ")


def _mean(numbers: np.ndarray) -> str | None:
    known = numbers[~np.isnan(numbers)]
    if len(known) < MIN_PATIENTS_A_CLASS:
        return None
    places = int(np.clip(2 - np.floor(np.log10(known.std(ddof=1) or 1)), 0, 6))
    return f"{known.mean():,.{places}f} ({known.std(ddof=1):,.{places}f})"


def _share(inside: np.ndarray) -> str:
    return f"{inside.sum():,} ({inside.mean():.0%})" if len(inside) else "0"
