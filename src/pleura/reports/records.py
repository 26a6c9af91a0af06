"""A study as plain data: the content of its JSON and CSV files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import Entry
from pleura.errors import Message
from pleura.evaluation.metrics import as_record
from pleura.evaluation.results import QuestionResult, RecipeResult
from pleura.evaluation.verdict import Claim
from pleura.extraction.intake import Failure
from pleura.extraction.roster import Roster
from pleura.models.prediction import Prediction, Status
from pleura.reports.privacy import redacted, redacted_failures
from pleura.study import Study, software_versions


def metrics_record(study: Study) -> dict[str, Any]:
    """One recipe's metrics stand at the top level; several stand under `recipes`."""
    recipes = {result.title: _recipe_record(study, result) for result in study.results}
    record: dict[str, Any] = {"recipes": recipes} if len(recipes) > 1 else recipes.popitem()[1]
    if study.baseline:
        record["clinical_only"] = _plain_record(study.baseline)
    if study.readers:
        record["readers"] = {reader.title: _plain_record(reader) for reader in study.readers}
    if study.claims:
        claims = {claim.question: _claim_record(claim) for claim in study.claims}
        record["validation"] = study.target.nest(claims)
    record["differences"] = [
        {"first": one.first, "second": one.second}
        | ({"finding": one.question} if one.question else {})
        | {level: as_record(estimates) for level, estimates in one.levels.items()}
        | ({"p_values": asdict(one.significance)} if one.significance else {})
        for one in study.differences
    ]
    names, positive = study.target.names, getattr(study.target, "positive", None)
    return record | {
        "modality": study.intake.modality.value,
        "target": study.target.kind,
        "classes": list(names),
        "positive": None if positive is None else names[positive],
        "clinical": list(study.results[0].classifier.clinical),
        "scheme": study.protocol.patient_scheme.value,
        "testing": study.testing,
        "seed": study.protocol.seed,
        "prevalence": study.protocol.prevalence,
        "notes": list(study.notes),
        "cautions": study.cautions,
        "audit": [finding_record(one, study.roster, study.intake.number) for one in study.findings],
        "versions": dict(software_versions()),
    }


def prediction_rows(study: Study) -> Iterator[dict[str, object]]:
    """Each tested or skipped scan in input order, with its truth and fold, recipe by recipe.

    A scan that would be refused has that status, but keeps the answer that the metrics count.
    """
    target, skipped = study.target, study.intake.skipped
    for result in study.results:
        rows: dict[int, tuple[Entry, Prediction, int | None]] = {}
        for fold in result.validation.folds:
            for place, scan in enumerate(fold.scans.tolist()):
                entry, found = study.roster.entries[scan], fold.outcomes
                unusual = bool(found.unusual[place])
                answer = Prediction.of(entry, target, found.answers, place, unusual=unusual)
                if refusal := found.refusals[place]:
                    reason = Message.joined([refusal])
                    answer = replace(answer, status=Status.REFUSED, reason=reason)
                rows[scan] = entry, answer, int(study.folds[scan]) + 1
        listed = [rows[scan] for scan in sorted(rows)]
        if skipped:
            listed += [(bad, Prediction.unanswered(bad, error), None) for bad, error in skipped]
            listed.sort(key=lambda row: (row[0].row or 0, row[0].path))
        for entry, answer, number in listed:
            about = {"fold": number, "recipe": result.title}
            yield {**answer.row(target.names), **target.label_cells(entry), **about}


def biomarker_rows(study: Study) -> Iterator[dict[str, object]]:
    """A row for each recipe and feature."""
    for result in study.results:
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


def audit_record(
    findings: Sequence[AuditFinding], roster: Roster, failures: Sequence[Failure]
) -> list[dict[str, Any]]:
    """What `pleura audit --json` prints. It names files, so that the user can fix them."""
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
    """A finding as data. Duplicates share a `picture`. With `number`, no patient is named."""

    def scan(row: int) -> dict[str, Any]:
        entry = roster.entries[row] if number else redacted(roster.entries[row])
        named = (
            {"scan": number(entry)} if number else {"path": entry.name, "subject": entry.subject}
        )
        return named | {"label": entry.label, "picture": int(roster.duplicates[row])}

    return {
        "kind": finding.kind,
        "undermines": finding.undermines,
        "verdict": finding.verdict,
        "text": finding.text,
        "figures": dict(finding.metrics),
        "scans": [scan(row) for row in finding.scans],
    }


def _claim_record(claim: Claim) -> dict[str, Any]:
    card = {name: estimate.model_dump() for name, estimate in claim.card.items()}
    return {"verdict": claim.verdict.value, "card": card}


def _plain_record(result: RecipeResult) -> dict[str, Any]:
    return result.by_question(
        lambda one: {level: one.levels[level].record() for level in ("scan", "subject")}
    )


def _recipe_record(study: Study, result: RecipeResult) -> dict[str, Any]:
    record = result.by_question(partial(_question_record, study, result.title))
    if curve := study.learning_curves.get(result.title):
        record["learning_curve"] = asdict(curve)
    if result.histories:
        record["losses"] = [asdict(history) for history in result.histories]
    if result.count_curve:
        record["by_feature_count"] = result.count_curve
    if robustness := study.robustness.get(result.title):
        record["altered_scans"] = asdict(robustness)
        del record["altered_scans"]["finding"]
    return record | {
        "would_refuse": len(result.validation.refusals),
        "evidence": result.evidence,
        "recipe": result.recipe.name,
        "settings": result.recipe.model_dump(mode="json"),
        "pool": result.classifier.pool,
        "chosen_features": result.chosen,
    }


def _question_record(study: Study, title: str, result: QuestionResult) -> dict[str, Any]:
    record: dict[str, Any] = {level: metrics.record() for level, metrics in result.levels.items()}
    if result.leaky:
        record["split_by_image"] = {
            "caution": "Each patient is on both sides of this split. For reproduction only.",
            "frame": result.leaky.record(),
        }
    if len(result.runs) > 1:
        record["runs"] = [
            run.metrics | {"fold_accuracies": run.fold_accuracies, "tested_share": run.tested_share}
            for run in result.runs
        ]
    if result.question.positive is not None:
        record["thresholds"] = result.thresholds
    for one in result.diagnostics:
        own, *others = one.operating_points
        record.setdefault("diagnostic", {})[one.name] = {
            **as_record(own.estimates(study.protocol.prevalence) | one.calibration),
            "average_precision": one.average_precision,
            "operating_points": [
                {"aim": point.aim, "threshold": point.threshold}
                | as_record(point.estimates(study.protocol.prevalence))
                for point in others
            ],
        }
    record["subgroups"] = {}
    for column in study.subgroups:
        groups = study.subgroup_metrics[title, result.question.name, column]
        record["subgroups"][column] = {name: as_record(one) for name, one in groups.items()}
    return record | {"reliability": asdict(result.reliability)}
