"""The report's plots, each as the text of an SVG file."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from pleura.cohorts.spelling import encodable
from pleura.evaluation.diagnostic import Diagnostic
from pleura.evaluation.learning_curve import LearningCurve
from pleura.evaluation.metrics import Metrics
from pleura.learning.exhibits import Scatter
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.reports.wording import METRIC_NAMES, isolated

Arguments = ParamSpec("Arguments")
Legend = list[tuple[Line2D, str]]
_Style = dict[str, Any]

MOST_POINTS = 2000
# Okabe and Ito's colours, with dashes too, so that lines differ without colour.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#333333", "#56b4e9", "#8c6d1f"]
_DASHES = [(), (4, 2), (6, 2, 1, 2), (1, 1.5), (5, 1, 1, 1, 1, 1), (9, 2), (2, 4), (9, 2, 3, 2)]
MOST_CURVES = len(_COLOURS)
_GUIDE: _Style = {"color": "#999999", "linestyle": "-", "linewidth": 0.8, "zorder": 0}
_WIDTH, _HEIGHT, _LINE = 4.6, 3.3, 0.19  # Inches.


@contextmanager
def _settings() -> Iterator[None]:
    settings = {
        "axes.prop_cycle": cycler(color=_COLOURS, linestyle=[(0, one) for one in _DASHES]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "font.size": 9,
        "svg.fonttype": "none",
        "svg.hashsalt": "pleura",
        "text.parse_math": False,  # A class name may hold a $.
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def plot(draw: Callable[Concatenate[Axes, Arguments], Legend]) -> Callable[Arguments, str]:
    """Turn a function that draws on axes, and returns their legend, into one that returns SVG."""

    @wraps(draw)
    def picture(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.StringIO()
        with _settings():
            figure = Figure()
            axes = figure.add_axes((0, 0, 1, 1))
            _add_legend(figure, axes, draw(axes, *args, **kwargs))
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return isolated(svg.getvalue())

    return picture


def _add_legend(figure: Figure, axes: Axes, legend: Legend) -> None:
    """Lay the legend out under the axes, since Matplotlib cannot measure a browser's fonts."""
    lines = []
    for curve, name in legend:
        narrow = sum(letter.isascii() and not letter.isupper() for letter in name) > 0.7 * len(name)
        first, *rest = textwrap.wrap(encodable(name), 44 if narrow else 28)
        lines += [(curve, first), *((None, text) for text in rest)]
    under = _LINE * len(lines) + 0.05
    height = _HEIGHT + under
    figure.set_size_inches(_WIDTH, height)
    axes.set_position((0.17, (under + 0.47) / height, 0.8, (_HEIGHT - 0.57) / height))
    for number, (mark, text) in enumerate(lines):
        middle = (under - _LINE * (number + 0.5)) / height
        figure.text(0.12, middle - 0.04 / height, text, gid=f"legend-{number}")
        if mark:
            sample = Line2D([0.01, 0.055, 0.1], [middle] * 3, markevery=[1])
            sample.update_from(mark)
            sample.set(transform=figure.transFigure, clip_on=False)
            figure.add_artist(sample)


@plot
def roc_plot(axes: Axes, each: Sequence[Diagnostic]) -> Legend:
    """The ROC curve of each class against the rest."""
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="False positive rate (1 - specificity)", ylabel="Sensitivity")
    return [
        (
            axes.plot(*roc_curve(one.cases, one.probabilities)[:2])[0],
            f"{one.name} (AUC {one.metrics.by_class[one.code]['auc'].value:.2f})",
        )
        for one in each
    ]


@plot
def precision_plot(axes: Axes, each: Sequence[Diagnostic]) -> Legend:
    """Precision-recall curves."""
    legend = []
    for one in each:
        precision, recall, _ = precision_recall_curve(
            one.cases, one.probabilities, drop_intermediate=True
        )
        (line,) = axes.plot(recall, precision, drawstyle="steps-post")
        legend.append((line, f"{one.name} (AP {one.average_precision:.2f})"))
    axes.set(xlabel="Recall (sensitivity)", ylabel="Precision (PPV)", ylim=(0, 1.03))
    return legend


@plot
def decision_plot(axes: Axes, each: Sequence[Diagnostic]) -> Legend:
    """Decision curves, each beside a thin line for treating everyone."""
    legend, thresholds = [], np.arange(1, 100) / 100
    for one in each:
        (line,) = axes.plot(thresholds, one.net_benefit(thresholds))
        everyone = (one.cases.mean() - thresholds) / (1 - thresholds)
        axes.plot(thresholds, everyone, color=line.get_color(), linestyle="-", lw=0.6, alpha=0.6)
        legend.append((line, one.name))
    top = max(one.cases.mean() for one in each)
    axes.axhline(0, **_GUIDE)
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-top / 4, 1.05 * top))
    return legend


@plot
def calibration_plot(axes: Axes, each: Sequence[Diagnostic]) -> Legend:
    """The observed share against the mean probability, in bins of equal size."""
    legend = []
    for one in each:
        bins = int(np.clip(len(one.cases) // 10, 3, 10))
        y, x = calibration_curve(one.cases, one.probabilities, n_bins=bins, strategy="quantile")
        legend.append((axes.plot(x, y, marker="o", ms=3.5)[0], one.name))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="Predicted probability", ylabel="Observed share")
    return legend


@plot
def learning_plot(axes: Axes, curve: LearningCurve) -> Legend:
    """The metric and its confidence interval, against the number of training patients."""
    values, low, high = np.array([(one.value, one.low, one.high) for one in curve.estimates]).T
    axes.errorbar(curve.patients, values, [values - low, high - values], marker="o", capsize=3)
    axes.set(xlabel="Training patients", ylabel=METRIC_NAMES[curve.metric], xticks=curve.patients)
    return []


@plot
def count_plot(axes: Axes, curve: dict[str, list[float]]) -> Legend:
    """Accuracy against the number of features."""
    counts = np.arange(1, len(curve["accuracy"]) + 1)
    axes.set(xlabel="Image features kept", ylabel="Out-of-fold accuracy by frame", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return [(axes.plot(counts, values)[0], METRIC_NAMES[name]) for name, values in curve.items()]


@plot
def epoch_plot(axes: Axes, histories: Sequence[History], measure: str, *fields: str) -> Legend:
    """For each fold, two fields of its history: in training, and on the validation set."""
    lines = {}
    for history in histories:
        for code, name in enumerate(("Training", "Validation")):
            values = getattr(history, fields[code])
            epochs, dashes = np.arange(len(values)) + 1, (0, _DASHES[code])
            (lines[name],) = axes.plot(epochs, values, color=_COLOURS[code], linestyle=dashes, lw=1)
    axes.set(xlabel="Epoch", ylabel=measure, ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return [(line, name) for name, line in lines.items()]


@plot
def scatter_plot(axes: Axes, scatter: Scatter, codes: Codes, names: Sequence[str]) -> Legend:
    """Points, marked by their `codes`. Nine marks and eight colours tell 72 apart."""
    step = -(-len(codes) // MOST_POINTS)
    points, shown = scatter.points[::step], codes[::step]
    axes.set(xlabel=scatter.axes[0], ylabel=scatter.axes[1])
    style: _Style = {"linestyle": "none", "ms": 4, "mew": 0, "alpha": 0.7}
    return [
        (axes.plot(*points[shown == code].T, marker=marker, **style)[0], name)
        for (code, name), marker in zip(enumerate(names), cycle("o^sDvPX*<"))
    ]


@plot
def agreement_plot(axes: Axes, metrics: Metrics) -> Legend:
    """Predicted against true scores."""
    step, scores = -(-len(metrics.scores.labels) // MOST_POINTS), metrics.scores
    ends = [scores.labels.min(), scores.labels.max()]
    axes.plot(ends, ends, **_GUIDE)
    axes.scatter(scores.labels[::step], scores.predicted[::step], 14, "C0", alpha=0.4, linewidths=0)
    axes.set(xlabel="True score", ylabel="Predicted score")
    return []
