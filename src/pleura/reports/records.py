"""An evaluation as plain data: the content of its JSON and CSV files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pleura.audit.shortcuts import AuditFinding
from pleura.cohorts.cohort import Entry
from pleura.evaluation.intake import Failure
from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.metrics import METRICS, Estimate, Metrics
from pleura.evaluation.protocol import MIN_PATIENTS_A_CLASS
from pleura.evaluation.results import Evaluation, RecipeResult
from pleura.evaluation.roster import Roster
from pleura.models.prediction import answered, unanswered
from pleura.reports.privacy import redacted, redacted_failures


def audit_record(
    findings: Sequence[AuditFinding], roster: Roster, failures: Sequence[Failure]
) -> list[dict[str, Any]]:
    records = [finding_record(finding, roster) for finding in findings]
    if failures:
        unusable = AuditFinding("unusable", f"Scans that could not be used: {len(failures)}.")
        named = redacted_failures(failures, roster)
        scans = [{"path": entry.name, "reason": reason} for entry, reason in named]
        records.append(finding_record(unusable, roster) | {"scans": scans})
    return records


def finding_record(
    finding: AuditFinding, roster: Roster, number: Callable[[Entry], str] | None = None
) -> dict[str, Any]:
    """Copies of each other have the same `picture`. With `number`, no scan or patient is named."""

    def scan(row: int) -> dict[str, Any]:
        entry = roster.entries[row] if number else redacted(roster.entries[row])
        named = (
            {"scan": number(entry)} if number else {"path": entry.name, "subject": entry.subject}
        )
        return named | {"label": entry.label, "picture": int(roster.pictures[row])}

    return {
        "kind": finding.kind,
        "undermines": finding.undermines,
        "text": finding.text,
        "figures": dict(finding.figures),
        "scans": [scan(row) for row in finding.scans],
    }


TOO_FEW = f"too few patients: a figure needs {MIN_PATIENTS_A_CLASS} independent ones a class"


def metrics_record(evaluation: Evaluation) -> dict[str, Any]:
    """One recipe's figures stand at the top level; several stand under `recipes`."""
    classes, protocol = evaluation.study.roster.classes, evaluation.study.protocol
    recipes = {result.title: _recipe_record(result, classes) for result in evaluation.results}
    record: dict[str, Any] = {"recipes": recipes} if len(recipes) > 1 else recipes.popitem()[1]
    if evaluation.baseline:
        record["clinical_only"] = {
            level: _level_record(metrics, classes) for level, metrics in evaluation.baseline.items()
        }
    record["differences"] = [
        {"first": difference.first, "second": difference.second}
        | {level: _figures(figures) for level, figures in difference.levels.items()}
        | ({"p_values": asdict(difference.significance)} if difference.significance else {})
        for difference in evaluation.differences
    ]
    return record | {
        "modality": evaluation.study.modality.value,
        "classes": list(classes),
        "positive": None
        if evaluation.study.positive is None
        else classes[evaluation.study.positive],
        "clinical": list(evaluation.study.clinical),
        "scheme": protocol.honest_scheme.value,
        "testing": describe_test(evaluation.study),
        "seed": protocol.seed,
        "cautions": evaluation.cautions,
        "audit": [
            finding_record(one, evaluation.study.roster, evaluation.study.number)
            for one in evaluation.findings
        ],
        "versions": software_versions(),
    }


def prediction_rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    """Each tested or skipped scan in input order, with its label and fold, recipe by recipe."""
    roster = evaluation.study.roster
    for result in evaluation.results:
        scores = result.levels["scan"].scores
        rows = []
        for scan, probabilities, code, possible in zip(
            scores.scans.tolist(),
            scores.probabilities,
            scores.predicted,
            scores.possible,
            strict=True,
        ):
            entry, fold = roster.entries[scan], int(evaluation.study.folds[scan]) + 1
            doubt = result.trial.doubts.get(scan)
            notes = [f"would be refused in use: {doubt}"] if doubt else []
            decided, unusual = (probabilities, code, possible), bool(result.trial.unusual[scan])
            answer = answered(entry, roster.classes, *decided, notes, unusual=unusual)
            rows.append((entry, answer, roster.classes[roster.labels[scan]], fold or None))
        if evaluation.study.skipped:
            rows += [
                (bad, unanswered(bad, error), bad.label, None)
                for bad, error in evaluation.study.skipped
            ]
            rows.sort(key=lambda row: (row[0].row or 0, row[0].path))
        for _, answer, label, fold_number in rows:
            about = {"label": label, "fold": fold_number, "recipe": result.title}
            yield {**answer.row(roster.classes), **about}


def biomarker_rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    for result in evaluation.results:
        for marker in result.biomarkers:
            yield {
                "recipe": result.title,
                "feature": marker.feature,
                **{f"median_{name}": median for name, median in marker.medians.items()},
                "shapiro_wilk": float(marker.shapiro_wilk),
                "anova": float(marker.anova),
                "kruskal_wallis": float(marker.kruskal_wallis),
                "tukey_kramer": "; ".join(marker.differing_pairs),
            }


def _recipe_record(result: RecipeResult, classes: Sequence[str]) -> dict[str, Any]:
    record: dict[str, Any] = {
        level: _level_record(metrics, classes) for level, metrics in result.levels.items()
    }
    if result.flattered:
        record["split_by_image"] = {
            "caution": "Each patient is on both sides of this split. For reproduction only.",
            "frame": _level_record(result.flattered, classes),
        }
    if len(result.runs) > 1:
        record["runs"] = [asdict(run) for run in result.runs]
    if result.histories:
        record["losses"] = [asdict(history) for history in result.histories]
    if result.curve:
        record["by_feature_count"] = {
            name: row.tolist() for name, row in vars(result.curve).items()
        }
    if result.stress:
        record["altered_scans"] = {
            "count": result.stress.scans,
            "untouched": result.stress.untouched,
            "altered": {name: asdict(strain) for name, strain in result.stress.altered.items()},
        }
    return record | {
        "reliability": asdict(result.reliability),
        "would_refuse": len(result.trial.doubts),
        "evidence": result.evidence,
        "recipe": result.recipe.name,
        "settings": result.recipe.model_dump(mode="json"),
        "chosen_features": dict(result.chosen.most_common()),
    }


def _level_record(metrics: Metrics, classes: Sequence[str]) -> dict[str, Any]:
    unmeasured = {"value": None, "low": None, "high": None, "message": TOO_FEW}
    return {
        **(_figures(metrics.overall) or dict.fromkeys(METRICS, unmeasured)),
        "count": len(metrics.scores.labels),
        "confusion": metrics.confusion.tolist(),
        "by_class": {
            name: _figures(metrics.by_class.get(code, {})) or {"message": TOO_FEW}
            for code, name in enumerate(classes)
        },
    }


def _figures(figures: Mapping[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: asdict(figure) for name, figure in figures.items()}
