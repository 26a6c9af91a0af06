"""The report's tables of results, each of which is also written as a CSV file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np

from pleura.audits.robustness import Robustness
from pleura.evaluation.biomarkers import ALPHA
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.diagnostic import Diagnostic
from pleura.evaluation.metrics import Metrics
from pleura.evaluation.results import RecipeResult
from pleura.learning.exhibits import Exhibit
from pleura.learning.samples import Codes
from pleura.reports import wording
from pleura.reports.tables import csv_line
from pleura.reports.wording import LEVEL_NAMES, METRIC_NAMES, capital
from pleura.study import Study

MOST_COLUMNS = 7
"""As many as fit across an A4 page, beside the rows' names."""
BIOMARKERS_SHOWN, FEATURES_SHOWN = 10, 5
PROBABILITIES_SHOWN = (0.1, 0.3, 0.5, 0.7, 0.9)
Rows = Iterable[tuple[str, Mapping[str, Estimate]]]


@dataclass(frozen=True)
class Count:
    """A count out of a total."""

    count: int
    total: int


@dataclass(frozen=True)
class Table:
    """A table of the report. Each row is its name, then text, numbers, counts or estimates.

    A row that has only its name had too few patients.
    """

    name: str
    """The stem of its CSV file."""
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    style: str = "%.2f"
    kind: Literal["numbers", "words", "confusion"] = "numbers"

    def parts(self) -> Iterator[range]:
        """The columns of each part, when it is cut into parts that fit a page."""
        columns = len(self.header) - 1
        width = -(-columns // -(-columns // MOST_COLUMNS))
        for start in range(1, columns + 1, width):
            yield range(start, min(start + width, columns + 1))

    def csv(self) -> str:
        """The table at full precision, with a column for each end of a confidence interval."""
        columns: list[Sequence[object]] = []
        for title, *cells in zip_longest(self.header, *self.rows):
            kinds = set(map(type, cells))
            ends = ("low", "high") if Estimate in kinds else ("of",) if Count in kinds else ()
            header = [title, *(f"{title} ({end})" for end in ends)]
            split = [astuple(c) if isinstance(c, Estimate | Count) else [c] for c in cells]
            columns += zip_longest(header, *split)
        return "".join(map(csv_line, zip(*columns, strict=True)))


def estimates(
    name: str, caption: str, rows: Rows, names: Sequence[str], style: str = "%.2f"
) -> Table:
    """A column for each metric in `names`."""
    cells = [[title, *(map(found.get, names) if found else ())] for title, found in rows]
    header = ["", *(METRIC_NAMES[metric.removesuffix("_at_prevalence")] for metric in names)]
    return Table(name, caption, header, cells, style)


def overall(result: RecipeResult) -> Iterator[Table]:
    """The metrics by frame, scan, patient and class. Findings get a table for each level."""
    first = result.questions[0]
    scans = first.levels["scan"]
    if first.question.name:
        for level in ("scan", "subject"):
            if any(level in one.distinct_levels for one in result.questions):
                by, rows = LEVEL_NAMES[level], []
                for one in result.questions:
                    labels, metrics = one.levels[level].scores.labels, one.levels[level].overall
                    rows.append(
                        (f"{one.question.name}\n{labels.sum():,} of {len(labels):,}", metrics)
                    )
                yield estimates(f"findings-by-{by}", f"Each finding, by {by}", rows, scans.names)
        return
    rows = [
        (f"By {LEVEL_NAMES[level]} ({len(metrics.scores.labels):,})", metrics.overall)
        for level, metrics in first.distinct_levels.items()
    ]
    yield estimates("metrics", "Overall", rows, scans.names)
    if len(first.question.classes) > 2:
        rows = [(name, scans.by_class.get(c, {})) for c, name in enumerate(first.question.classes)]
        yield estimates("classes", "Each class against the rest, by scan", rows, scans.names[2:])


def confusion(name: str, caption: str, metrics: Metrics) -> Table:
    """A confusion matrix, with the truth in rows and the answers in columns."""
    classes = metrics.question.classes
    rows = [
        [truth, *(Count(count, sum(counts)) for count in counts)]
        for truth, counts in zip(classes, metrics.confusion.tolist(), strict=True)
    ]
    return Table(name, caption, ["Truth ↓ Answer →", *classes], rows, kind="confusion")


def beside_card(study: Study) -> Table:
    """A validation's metrics, beside those on the model's card."""
    names, rows = wording.main_metrics(study.results[0].questions[0]), list[list[object]]()
    for claim in study.claims:
        card = {name: Estimate(**figure.model_dump()) for name, figure in claim.card.items()}
        about = f"{claim.question}, " if claim.question else ""
        here = [*map(claim.here.get, names), claim.verdict.value] if claim.here else []
        rows.append([capital(f"{about}here"), *here])
        rows.append([capital(f"{about}on its card"), *map(card.get, names), ""])
    header = ["", *(METRIC_NAMES[name] for name in names), "Verdict"]
    return Table("beside-card", "By scan, here and on the model's card", header, rows)


def side_by_side(study: Study) -> Table:
    """Every recipe, the clinical values alone and each reader."""
    methods = [*study.results, *filter(None, [study.baseline]), *study.readers]
    rows = [
        (f"{method.title}\n{one.question.name}".strip(), one.levels["scan"].overall)
        for name in study.target.questions()
        for method in methods
        for one in method.questions
        if one.question.name == name.name
    ]
    return estimates("comparison", "By scan", rows, wording.main_metrics(methods[0].questions[0]))


def differences(study: Study) -> Iterator[Table]:
    """A table for each pair of methods."""
    questions = study.results[0].questions
    names = questions[0].levels["scan"].names
    by_patient = any("subject" in one.distinct_levels for one in questions)
    for (first, second), found in study.pairs.items():
        rows = [
            (f"By {LEVEL_NAMES[level]}\n{one.question}".strip(), gaps)
            for one in found
            for level, gaps in one.levels.items()
            if level == "scan" or by_patient
        ]
        yield estimates("difference", f"{first} minus {second}", rows, names, "%+.2f")


def diagnostics(result: RecipeResult) -> list[Diagnostic]:
    """The diagnostic accuracy of the positive class, of each class, or of each finding."""
    return [each for one in result.questions for each in one.diagnostics]


def predictive_values(each: Sequence[Diagnostic], prevalence: float | None) -> Iterator[Table]:
    """Predictive values and likelihood ratios, here and at the stated prevalence."""
    found = {one: one.operating_points[0].estimates(prevalence) for one in each}
    rows = [(f"{one.name}\nprevalence {one.cases.mean():.1%}", found[one]) for one in each]
    names = ("ppv", "npv", "lr_positive", "lr_negative")
    yield estimates("predictive-values", "Among these scans", rows, names)
    if prevalence:
        at, rows = f"at a prevalence of {100 * prevalence:g}%", [(o.name, found[o]) for o in each]
        stated = ("ppv_at_prevalence", "npv_at_prevalence")
        yield estimates("predictive-values-at-prevalence", capital(at), rows, stated, "%.3f")
        moved = [
            [one.name, *one.at_prevalence(np.array(PROBABILITIES_SHOWN), prevalence)]
            for one in each
        ]
        header = ["The model's probability", *map(str, PROBABILITIES_SHOWN)]
        caption = f"What the model's probability means {at}"
        yield Table("probabilities-at-prevalence", caption, header, moved, "%.3f")


def operating_points(each: Sequence[Diagnostic]) -> Table:
    """The operating points. Several classes or findings get only those for 0.90, for brevity."""
    names, rows = ("sensitivity", "specificity", "ppv", "npv", "lr_positive", "lr_negative"), []
    for one in each:
        for point in one.operating_points[1:]:
            if len(each) == 1 or point.aim.endswith("0.90"):
                found = map(point.estimates().get, names)
                rows.append([f"{one.name}\nfor {point.aim}", point.threshold, *found])
    header = ["", "Threshold", *(METRIC_NAMES[name] for name in names)]
    return Table("operating-points", "Operating points, by scan", header, rows)


def calibration(result: RecipeResult) -> Iterator[Table]:
    """Brier score, slope and intercept; and for findings, their thresholds and conformal sets."""
    names = ("brier", "calibration_slope", "calibration_intercept")
    rows = [(one.name, one.calibration) for one in diagnostics(result)]
    yield estimates("calibration", "By scan, with every scan counting once", rows, names)
    shares = ("expected_calibration_error", "uncertain", "coverage")
    cells = [
        [one.question.name, wording.threshold_in_words(one)]
        + [getattr(one.reliability, share) for share in shares]
        for one in result.questions
        if one.question.name
    ]
    header = ["", "Threshold", "Calibration error", "Uncertain", "Coverage"]
    yield Table("thresholds", "Thresholds and conformal sets", header, cells)


def subgroup_tables(study: Study, result: RecipeResult, column: str) -> Iterator[Table]:
    """Each subgroup's metrics, and for classes the scans that were right."""
    first, groups = result.questions[0], study.subgroups[column]
    found = {
        one.question.name: study.subgroup_metrics[result.title, one.question.name, column]
        for one in result.questions
    }
    titles = {
        name: f"{name}\n{len(set(study.roster.patients[scans])):,} patients, {len(scans):,} scans"
        for name, scans in groups.items()
    }
    names, file = wording.main_metrics(first), f"by-{column}"
    shown = [name for name in groups if any(one[name] for one in found.values())]
    caption = f"by {column}"
    if lacking := len(groups) - len(shown):
        caption += f" (left out for too few patients: {lacking} of {len(groups)})"
    if len(found) > 1:
        for metric in names if column in study.protocol.by else ["auc"]:
            rows = [[titles[g], *(one[g].get(metric) for one in found.values())] for g in shown]
            yield Table(f"{file}-{metric}", f"{METRIC_NAMES[metric]} {caption}", ["", *found], rows)
    else:
        measured = [(titles[name], found[first.question.name][name]) for name in shown]
        yield estimates(file, f"Metrics {caption}", measured, names)
    if study.target.kind == "classes" and column != "test fold":
        classes, tallies = first.question.classes, []
        for name, scans in groups.items():
            own = first.levels["scan"].subset(scans).scores
            right = own.predicted == own.labels
            parts = [*(right[own.labels == code] for code in range(len(classes))), right]
            tallies.append([name, *(Count(int(part.sum()), len(part)) for part in parts)])
        caption = f"Each {column}, by scan: right answers"
        yield Table(f"{file}-right", caption, ["", *classes, "All"], tallies)


def audit(study: Study) -> Table:
    """Every finding, with the verdict that `pleura audit` gives it."""
    rows = [
        [
            capital(wording.check_name(one.kind)),
            one.text,
            one.verdict,
            wording.p_value(one.metrics["p_value"]) if "p_value" in one.metrics else "",
        ]
        for one in study.findings
    ]
    return Table("audit", "", ["Check", "Finding", "Undermines", "p-value"], rows, kind="words")


def evidence(result: RecipeResult) -> Iterator[Table]:
    """The weight of each source of evidence, and the features that were selected."""
    recipe = result.recipe
    shares = [[capital(source), share] for source, share in result.evidence.items()]
    yield Table("evidence", "Weights", ["Evidence", "Mean of the folds"], shares)
    if not result.chosen:
        return
    offered = Counter(map(recipe.feature_family, recipe.feature_names()))
    chosen = Counter(map(recipe.feature_family, Counter(result.chosen).elements()))
    rows = [
        [family, chosen[family] / chosen.total(), offered[family] / offered.total()]
        for family in sorted(offered, key=lambda family: -chosen[family])
    ]
    header = ["Family", "Share of those chosen", "Share of all"]
    yield Table("feature-families", "Feature families", header, rows)
    most = [[_feature(result, name), folds] for name, folds in result.chosen.items()]
    yield Table("features", "Chosen most often", ["Feature", "Folds"], most[:FEATURES_SHOWN])


def robustness(test: Robustness) -> Table:
    """The results of the robustness test, with a row for each augmentation."""
    rows: list[list[object]] = [["Unchanged", test.untouched, "", ""]]
    rows += [[capital(name), *astuple(effect)] for name, effect in test.altered.items()]
    header = ["", "Balanced accuracy", "Share of answers changed", "Share refused"]
    return Table("robustness", "", header, rows)


def biomarkers(result: RecipeResult) -> Iterator[Table]:
    """The strongest features, if they differ significantly between the classes."""
    significant = [one for one in result.biomarkers if min(one.kruskal_wallis, one.anova) < ALPHA]
    if not (shown := significant[:BIOMARKERS_SHOWN]):
        return
    medians = [[_feature(result, one.feature), *one.medians.values()] for one in shown]
    yield Table("biomarker-medians", "Medians", ["Feature", *shown[0].medians], medians, "%.3g")
    rows = [
        [_feature(result, one.feature)]
        + [wording.p_value(p) for p in (one.shapiro_wilk, one.anova, one.kruskal_wallis)]
        + ["; ".join(one.differing_pairs)]
        for one in shown
    ]
    header = ["Feature", "Shapiro-Wilk p", "ANOVA p", "Kruskal-Wallis p", "Tukey-Kramer pairs"]
    yield Table("biomarker-tests", "Tests", header, rows, kind="words")


def settings(result: RecipeResult) -> Table:
    """The recipe's settings, spelt as `--set` takes them."""
    rows, fields = [], type(result.recipe).model_fields
    for name, value in result.recipe.model_dump(mode="json").items():
        text = str(value).lower() if isinstance(value, bool | None) else str(value)
        if name == "threshold" and result.classifier.target.kind == "classes":
            text = wording.threshold_in_words(result.questions[0])
        rows.append([name, text, fields[name].description or ""])
    return Table("settings", result.title, ["Setting", "Value", "Meaning"], rows, kind="words")


def exhibits(result: RecipeResult) -> tuple[list[Exhibit], Codes]:
    """The recipe's own pictures, and the label of each point in them."""
    data, roster = result.training, result.roster
    if result.is_saved or result.classifier.estimator or result.classifier.target.kind != "classes":
        return [], roster.labels
    shown = result.recipe.exhibits(data.samples, lambda: result.final.estimator, roster.classes)  # type: ignore[arg-type,return-value]
    return shown, roster.labels[~roster.external][data.owners]


def cluster_counts(clusters: Codes, labels: Codes, classes: Sequence[str]) -> Table:
    """Scans by cluster and class."""
    counts = np.zeros((clusters.max() + 1, len(classes)), int)
    np.add.at(counts, (clusters, labels), 1)
    rows = [[f"Cluster {number}", *row] for number, row in enumerate(counts.tolist(), 1)]
    return Table("clusters", "", ["", *classes], rows)


def _feature(result: RecipeResult, name: str) -> str:
    return f"{capital(result.recipe.in_words(name))}\n{name}"
