"""Metrics in words that a clinician would use."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from pleura.errors import Abstention
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import Difference
from pleura.evaluation.learning_curve import LearningCurve
from pleura.evaluation.results import QuestionResult, RecipeResult
from pleura.evaluation.verdict import Claim, Verdict
from pleura.models.card import Figure
from pleura.study import Study

LEVEL_NAMES = {"frame": "frame", "scan": "scan", "subject": "patient"}
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "auc": "AUC",
    "mae": "Mean absolute error",
    "spearman": "Spearman",
    "weighted_kappa": "Weighted kappa",
    "ppv": "PPV",
    "npv": "NPV",
    "lr_positive": "LR+",
    "lr_negative": "LR\N{MINUS SIGN}",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
VERDICTS = {
    Verdict.HOLDS: "{Model} holds on these patients{about}.",
    Verdict.UNCLEAR: "These patients are too few to tell whether {model} holds{about}.",
    Verdict.NEEDS_ADAPTING: "{Model} does not hold as it is{about}: it still ranks the "
    "scans, but its threshold, probabilities or refusals are off. `pleura adapt` refits those.",
    Verdict.FAILS: "{Model} does not hold on these patients{about}.",
}
_NO_CLAIM = "It is unclear whether {model} holds{about}, since its card gives no metric."
_CHECK_NAMES = {
    "frames": "count and rate of frames",
    "outside_lungs": "picture outside the lungs",
    "altered_scans": "robustness test",
}
_LETTERS = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
_RIGHT_TO_LEFT = re.compile(f"{_LETTERS}(?:[ 0-9\u200c\u200d_-]{{1,20}}{_LETTERS})*")
_COMPARED = {1: "better than", -1: "worse than", 0: "not clearly different from"}
POOL_NAMES = {
    "mean": "the mean of their scans'",
    "max": "that of their worst scan",
    "sum": "the sum of their scans'",
}


def capital(text: str) -> str:
    """The text with its first letter in upper case, and the others unchanged."""
    return text[:1].upper() + text[1:]


def isolated(text: str) -> str:
    """Isolate each right-to-left phrase, so that it cannot reorder the numbers beside it."""
    return _RIGHT_TO_LEFT.sub("\N{RIGHT-TO-LEFT ISOLATE}\\g<0>\N{POP DIRECTIONAL ISOLATE}", text)


def check_name(kind: str) -> str:
    """What the report calls one kind of audit finding."""
    return _CHECK_NAMES.get(kind, kind.replace("_", " "))


def with_interval(estimate: Estimate | Figure, style: str = ".2f") -> str:
    """A value, with its confidence interval in brackets."""
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"


def p_value(p: float) -> str:
    """A p-value to three places."""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def headline(study: Study, result: RecipeResult) -> str:
    """The result in a sentence, whether it beats chance, and what casts doubt on it."""
    patients = len(np.unique(result.roster.patients[result.validation.tested]))
    found = _HEADLINES[result.classifier.target.kind](result.questions)
    # Only the user can know whether a saved model was trained on these patients.
    unseen = "" if result.is_saved else " that it had not seen"
    text = f"On {patients} patients{unseen}, {result.title} {found}"
    if any(map(result.is_miscalibrated, result.questions)):
        text += " Its probabilities are not calibrated on these patients."
    return text if study.claims else f"{text} {_doubts(study, result)}".strip()


def _doubts(study: Study, result: RecipeResult) -> str:
    """The audit's checks that undermine this result, and not only another recipe's."""
    tests = study.robustness.items()
    others = [test.finding for title, test in tests if test and title != result.title]
    kinds = [one.kind for one in study.findings if one.undermines and one not in others]
    names = ", ".join(map(check_name, kinds))
    return f"The audit undermines this result ({names}): read the warnings first." if kinds else ""


def comparisons(study: Study) -> Iterator[str]:
    """Which is better, in one sentence for each pair of methods."""
    for (first, second), found in study.pairs.items():
        names = {s: ", ".join(one.question for one in found if one.sign == s) for s in _COMPARED}
        parts = [f"{_COMPARED[sign]} {second} for {text}" for sign, text in names.items() if text]
        text = f"{first} is {'; '.join(parts)}." if len(found) > 1 else comparison(found[0])
        # A recipe's name keeps its case, but an adapted model's title is a phrase.
        yield capital(text) if study.is_adaptation else text


def learning_verdict(curve: LearningCurve) -> str:
    """Whether more patients would help."""
    gain, (*_, fewer, most) = curve.last_gain, curve.patients
    if gain.low > 0:
        verdict = "The curve is still rising, so more patients would probably help."
    elif curve.estimates[-1].value > 0.99:
        verdict = "It has no room left to rise on patients like these."
    elif gain.value >= 0.01:
        verdict = "More patients may help, but a rise of this size could be chance."
    elif gain.high < 0.02:
        verdict = "The curve is flat, so a few more patients are unlikely to help."
    else:
        verdict = "It rose little or not at all, but the test patients are too few to be sure."
    change = f"{METRIC_NAMES[curve.metric]} changed by {with_interval(gain, '+.2f')}"
    return f"From {fewer} to {most} training patients, {change}. {verdict}"


def main_metrics(result: QuestionResult) -> tuple[str, ...]:
    """The three metrics that a summary shows."""
    two = ("sensitivity", "specificity", "auc")
    return result.levels["scan"].headlines if result.question.positive is None else two


def comparison(difference: Difference) -> str:
    """Which of two methods is better. With repeats, all runs decide."""
    gap, tests = difference.levels["scan"].get(difference.metric), difference.significance
    verdict = _COMPARED[difference.sign]
    about = f"For {difference.question}, " if difference.question else ""
    text = f"{about}{difference.first} is {verdict} {difference.second}"
    name = METRIC_NAMES[difference.metric]
    name = name if name.isupper() else name.lower()
    if tests:
        return (
            f"{text}: over all runs it leads by {tests.difference:+.2f}, with p = "
            f"{tests.corrected:.2g} (corrected t test; Student's, which ignores that runs share "
            f"patients, gives {tests.student:.2g})."
        )
    return f"{text}: {name} by scan differs by {with_interval(gap, '+.2f')}." if gap else f"{text}."


def repeated_runs(result: QuestionResult) -> str:
    """The mean and the standard deviation of the runs that had enough test patients."""
    runs = [run.metrics for run in result.runs if run.metrics]
    if len(runs) < 2:
        return "Too few runs had enough test patients for a mean."
    columns = {METRIC_NAMES[name]: [run[name] for run in runs] for name in runs[0]}
    means = (
        f"{name} {np.mean(values):.3f} (SD {np.std(values, ddof=1):.3f})"
        for name, values in columns.items()
    )
    return f"By scan, the mean of {len(runs)} runs: {', '.join(means)}."


def threshold_in_words(result: QuestionResult) -> str:
    """The threshold that the folds used, or their range."""
    low, high = min(result.thresholds), max(result.thresholds)
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}, depending on the fold"


def reliability_lines(result: RecipeResult) -> Iterator[str]:
    """Sentences on calibration, conformal coverage and refusals."""
    recipe, (first, *others) = result.recipe, result.questions
    found = first.reliability
    if not others and found.expected_calibration_error is not None:
        off = not recipe.calibrate or result.is_miscalibrated(first)
        verdict = "are not calibrated" if off else "show no clear miscalibration"
        equal = ", with every class counting equally" if found.classes_weighted_equally else ""
        yield (
            f"The probabilities {verdict} on these patients. Their expected calibration error is "
            f"{found.expected_calibration_error:.3f}{equal}."
        )
    if not others and recipe.calibrate:
        sure = found.accuracy_when_sure
        rest = "" if sure is None else f", and {sure:.0%} of the sure answers were right"
        yield (
            f"{found.uncertain:.0%} of scans were called uncertain{rest}. The truth was not ruled "
            f"out for {found.coverage:.0%}; the aim was at least {1 - recipe.error_rate:.0%}."
        )
    if recipe.refuse_unfamiliar:
        roster, tested = result.roster, result.validation.tested
        sizes = Counter(roster.labels[tested].tolist())
        refused = Counter(roster.labels[list(result.validation.refusals)].tolist())
        by_class = "; ".join(
            f"{roster.classes[code]}: {count} of {sizes[code]}"
            for code, count in sorted(refused.items())
        )
        total = f"In use, {refused.total()} of these {len(tested)} scans would have been refused"
        yield f"{total} ({by_class})." if refused else f"{total}."


def leakage_caution(result: QuestionResult) -> str:
    """A warning of how much a split by image inflates the result."""
    if result.leaky is None or not result.leaky.overall:
        return ""
    name = result.leaky.headlines[0]
    leaky, split = result.leaky.overall[name], result.levels["frame"].overall[name]
    return (
        f"Splitting by image gives {METRIC_NAMES[name].lower()} {leaky.value:.3f} by frame, but "
        f"the model has then seen the same patient's other frames. On new patients it is "
        f"{split.value:.3f}."
    )


def verdict_lines(study: Study) -> Iterator[str]:
    """Whether a saved model holds here, what to do about it, and how many scans it refused."""
    result, by_verdict = study.results[0], defaultdict[Verdict, list[Claim]](list)
    model = "the model" if result.title == "the model" else f"the model {result.title}"
    for claim in study.claims:
        by_verdict[claim.verdict].append(claim)
    for verdict in (one for one in reversed(Verdict) if one in by_verdict):
        claims = by_verdict[verdict]
        names = ", ".join(claim.question for claim in claims if claim.question)
        about = f" for {names}" if names else ""
        unstated = not any(claim.ranking in claim.card for claim in claims)
        template = _NO_CLAIM if unstated and verdict == Verdict.UNCLEAR else VERDICTS[verdict]
        text = template.format(model=model, Model=capital(model), about=about)
        yield f"{text} {_beside_card(claims[0])}".strip() if len(claims) == 1 else text
    unmeasured = sum(isinstance(error, Abstention) for _, error in study.intake.skipped)
    refused = len(result.validation.refusals) + unmeasured
    scans = len(result.validation.tested) + unmeasured
    yield f"It refused {refused:,} of {scans:,} scans ({refused / scans:.0%})."
    yield from filter(None, [_doubts(study, result)])


def _beside_card(claim: Claim) -> str:
    if claim.ranking not in claim.here:
        return ""
    text = f"{METRIC_NAMES[claim.ranking]} is {with_interval(claim.here[claim.ranking])} here"
    card = claim.card.get(claim.ranking)
    return f"{text}, and {with_interval(card) if card else 'not given'} on its card."


def summary(study: Study) -> str:
    """What the command prints."""
    lines = [*verdict_lines(study), ""] if study.claims else []
    lines += [line for result in study.results for line in _result_lines(study, result)]
    lines.append(f"Tested by {study.testing}.")
    if (positive := getattr(study.target, "positive", None)) is not None:
        lines.append(f"The positive class is {study.target.names[positive]}.")
    lines += [*comparisons(study), *study.notes]
    return "\n".join([*lines, *(f"Note: {caution}" for caution in study.cautions)])


def _result_lines(study: Study, result: RecipeResult) -> Iterator[str]:
    first, *others = result.questions
    names = main_metrics(first)
    rows = {f"By {LEVEL_NAMES[level]}": metrics for level, metrics in first.distinct_levels.items()}
    if others:
        rows = {one.question.name: one.levels["scan"] for one in result.questions}
    width = max(10, *map(len, rows)) + 2
    yield from (headline(study, result), "")
    yield " " * width + "".join(f"{METRIC_NAMES[name]:<22}" for name in names).rstrip()
    for title, metrics in rows.items():
        cells = [with_interval(metrics.overall[name]) for name in names if metrics.overall]
        yield f"{title:<{width}}" + ("   ".join(cells) or "too few patients")
    yield ""
    if result.evidence:
        used = ", ".join(f"{name} {share:.0%}" for name, share in result.evidence.items())
        yield f"It used: {used}."
    yield from reliability_lines(result)
    if len(first.runs) > 1 and not others:
        yield repeated_runs(first)
    if first.leaky and not others:
        yield leakage_caution(first)


def _classes_headline(questions: list[QuestionResult]) -> str:
    scans, question = questions[0].levels["scan"], questions[0].question
    found, auc = scans.overall["balanced_accuracy"], scans.overall["auc"]
    chance = 1 / len(scans.by_class)
    beats_chance = found.low > chance or auc.low > 0.5
    verdict = "" if beats_chance else " This is not clearly better than chance."
    if question.positive is not None:
        sensitivity, specificity = scans.overall["sensitivity"], scans.overall["specificity"]
        return (
            f"had a sensitivity of {with_interval(sensitivity, '.0%')} and a specificity of "
            f"{with_interval(specificity, '.0%')} for {question.classes[question.positive]}, with "
            f"an AUC of {with_interval(auc)}. These are by scan, with 95% confidence intervals."
            f"{verdict}"
        )
    return (
        f"got {found.value:.0%} of scans right when every class counts equally (95% confidence "
        f"interval {found.low:.0%} to {found.high:.0%}), where chance gives {chance:.0%}. Its "
        f"mean AUC was {with_interval(auc)}.{verdict}"
    )


def _findings_headline(questions: list[QuestionResult]) -> str:
    measured = {one.question.name: one.levels["scan"].overall for one in questions}
    aucs = {name: metrics["auc"] for name, metrics in measured.items() if metrics}
    if not aucs:
        return "could not be measured: every finding has too few patients."
    if len(questions) == 1:
        text = f"had an AUC of {with_interval(next(iter(aucs.values())))}"
    else:
        text = f"had a mean AUC of {np.mean([one.value for one in aucs.values()]):.2f}"
    weak = ", ".join(name for name, auc in aucs.items() if auc.low <= 0.5)
    verdict = f" It is not clearly better than chance for {weak}." if weak else ""
    names = ", ".join(aucs) if len(aucs) < 4 else f"{len(aucs)} findings"
    return f"{text} for {names}, where chance gives 0.50.{verdict}"


def _score_headline(questions: list[QuestionResult]) -> str:
    scans = questions[0].levels["scan"]
    if not scans.overall:
        return "could not be measured: the patients are too few."
    error, correlation = scans.overall["mae"], scans.overall["spearman"]
    baseline = abs(scans.scores.labels - np.median(scans.scores.labels)).mean()
    verdict = "" if correlation.low > 0 else " This is not clearly better than chance."
    return (
        f"was off by {with_interval(error)} a scan on average, where always giving the median is "
        f"off by {baseline:.2f}. Spearman's correlation is {with_interval(correlation)}.{verdict}"
    )


_HEADLINES = {
    "classes": _classes_headline,
    "findings": _findings_headline,
    "score": _score_headline,
}
