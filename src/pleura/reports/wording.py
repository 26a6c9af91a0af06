"""Figures in words that a clinician would use."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pleura.evaluation.method import describe_test
from pleura.evaluation.metrics import HEADLINE_METRICS, Estimate
from pleura.evaluation.results import Difference, Evaluation, RecipeResult

LEVEL_NAMES = {"frame": "frame", "scan": "scan", "subject": "patient"}
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "auc": "AUC",
}


def with_interval(figure: Estimate, style: str = ".2f") -> str:
    return f"{figure.value:{style}} ({figure.low:{style}} to {figure.high:{style}})"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def headline(evaluation: Evaluation, result: RecipeResult) -> str:
    """The result in a sentence, and whether it beats guessing."""
    scans = result.levels["scan"]
    figure, chance = scans.overall["balanced_accuracy"], 1 / len(scans.by_class)
    patients = len(np.unique(evaluation.study.roster.patients[scans.scores.scans]))
    verdict = "" if figure.low > chance else " This is not clearly better than guessing."
    return (
        f"On {patients} patients that it had not seen, {result.title} got {figure.value:.0%} of "
        f"scans right when every class counts equally (95% interval {figure.low:.0%} to "
        f"{figure.high:.0%}), where guessing gets {chance:.0%}.{verdict}"
    )


def comparison(difference: Difference) -> str:
    gap = difference.levels["scan"]["balanced_accuracy"]
    verdict = (
        "better than" if gap.low > 0 else "worse than" if gap.high < 0 else "not clearly unlike"
    )
    tests = ""
    if p := difference.significance:
        tests = (
            f" Over all runs, the difference in accuracy has p = {p.corrected:.2g} (corrected t "
            f"test; Student's, which ignores that runs share patients, gives {p.student:.2g})."
        )
    return (
        f"{difference.first} is {verdict} {difference.second}: balanced accuracy by scan differs "
        f"by {with_interval(gap, '+.2f')}.{tests}"
    )


def repeated_runs(result: RecipeResult) -> str:
    figures = []
    for name in HEADLINE_METRICS:
        values = [getattr(run, name) for run in result.runs]
        figures.append(
            f"{METRIC_NAMES[name]} {np.mean(values):.3f} (SD {np.std(values, ddof=1):.3f})"
        )
    return f"By scan, the mean of {len(result.runs)} runs: {', '.join(figures)}."


def reliability_lines(result: RecipeResult) -> Iterator[str]:
    found, recipe = result.reliability, result.recipe
    balance = "equally common" if recipe.equal_priors else "as common as in training"
    yield (
        f"The probabilities are {'' if recipe.calibrate else 'not '}calibrated, and take the "
        f"classes to be {balance}. Their expected calibration error is "
        f"{found.expected_calibration_error:.3f}."
    )
    if recipe.calibrate:
        sure = found.accuracy_when_sure
        rest = "" if sure is None else f", and {sure:.0%} of the rest were right"
        yield (
            f"{found.uncertain:.0%} of scans were called uncertain{rest}. The true class was the "
            f"answer, or was not ruled out, for {found.coverage:.0%}; the aim was at least "
            f"{1 - recipe.error_rate:.0%}."
        )
    if recipe.refuse_unfamiliar:
        roster, tested = result.measured.roster, result.levels["scan"].scores.labels
        refused = Counter(roster.labels[list(result.trial.doubts)].tolist())
        by_class = "; ".join(
            f"{roster.classes[code]}: {count} of {(tested == code).sum()}"
            for code, count in sorted(refused.items())
        )
        total = f"In use, {refused.total()} of these {len(tested)} scans would have been refused"
        yield f"{total} ({by_class})." if refused else f"{total}."


def flattery_caution(result: RecipeResult) -> str:
    if result.flattered is None:
        return ""
    flattered, honest = result.flattered.overall, result.levels["frame"].overall
    return (
        f"Splitting by image gives frame accuracy {flattered['accuracy'].value:.1%}, "
        "but the model has then seen the same patient's other frames. On new patients it is "
        f"{honest['accuracy'].value:.1%}."
    )


def summary(evaluation: Evaluation) -> str:
    return "\n".join(_summary_lines(evaluation))


def _summary_lines(evaluation: Evaluation) -> Iterator[str]:
    header = "".join(f"{METRIC_NAMES[name]:<22}" for name in HEADLINE_METRICS).rstrip()
    for result in evaluation.results:
        yield headline(evaluation, result)
        yield ""
        yield " " * 12 + header
        for level, metrics in result.levels.items():
            figures = metrics.overall
            cells = [with_interval(figures[name]) for name in HEADLINE_METRICS if figures]
            yield f"{'By ' + LEVEL_NAMES[level]:<12}" + ("   ".join(cells) or "too few patients")
        yield ""
        if result.evidence:
            used = ", ".join(f"{name} {share:.0%}" for name, share in result.evidence.items())
            yield f"It used: {used}."
        yield from reliability_lines(result)
        if len(result.runs) > 1:
            yield repeated_runs(result)
        if result.flattered:
            yield flattery_caution(result)
    yield f"Tested by {describe_test(evaluation.study)}."
    if evaluation.study.positive is not None:
        yield f"The positive class is {evaluation.study.roster.classes[evaluation.study.positive]}."
    yield from map(comparison, evaluation.differences)
    yield from (f"Note: {caution}" for caution in evaluation.cautions)
