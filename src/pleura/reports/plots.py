"""The report's pictures, each as an address that holds the picture itself."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import cycle
from typing import Concatenate, ParamSpec

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from pleura.evaluation.metrics import Metrics, Reliability
from pleura.learning.exhibits import Scatter
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.reports.encoding import data_url

Arguments = ParamSpec("Arguments")

MOST_POINTS = 2000
# Okabe and Ito's colours, with dashes too, so that lines differ without colour.
_LINES = cycler(color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#333333"]) + cycler(
    linestyle=["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]
)


@contextmanager
def _style() -> Iterator[None]:
    settings = {
        "axes.prop_cycle": _LINES,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "legend.frameon": False,
        "font.size": 9,
        "svg.fonttype": "none",
        "svg.hashsalt": "pleura",
        "text.parse_math": False,  # A class name may hold a $.
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph")
        yield


def plot(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Turn a function that draws on axes into one that returns the picture."""

    @wraps(draw)
    def picture(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        svg = io.BytesIO()
        with _style():
            figure = Figure(figsize=(4.6, 3.6))
            draw(figure.add_axes((0.13, 0.13, 0.84, 0.83)), *args, **kwargs)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return data_url(svg.getvalue(), "svg+xml")

    return picture


@plot
def roc_plot(axes: Axes, *questions: Metrics) -> None:
    """The ROC curve of each positive class, or else of each class against the rest."""
    lines, names = [], []
    for metrics in questions:
        scores, classes, positive = (
            metrics.scores,
            metrics.question.classes,
            metrics.question.positive,
        )
        for code in metrics.by_class if positive is None else [positive]:
            false_alarms, found, _ = roc_curve(scores.labels == code, scores.probabilities[:, code])
            lines += axes.plot(false_alarms, found)
            names.append(f"{classes[code][:30]} (AUC {metrics.by_class[code]['auc'].value:.2f})")
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="-", linewidth=0.8, zorder=0)
    axes.set(xlabel="False alarms (1 - specificity)", ylabel="Cases found (sensitivity)")
    axes.legend(lines, names, loc="lower right")


@plot
def reliability_plot(axes: Axes, reliability: Reliability) -> None:
    """A reliability diagram."""
    points = [(one.confidence, one.accuracy) for one in reliability.bins]
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="-", linewidth=0.8)
    axes.plot(*zip(*points, strict=True), color="C0", linestyle="-", marker="o", clip_on=False)
    for point, one in zip(points, reliability.bins, strict=True):
        axes.annotate(str(one.count), point, xytext=(-6, 4), textcoords="offset points", ha="right")
    axes.set(xlabel="Probability of the likeliest class", ylabel="How often it was right")
    axes.set(xlim=(0, 1.01), ylim=(0, 1.04))


@plot
def count_plot(axes: Axes, curve: dict[str, list[float]]) -> None:
    """Accuracy against the number of features."""
    counts = np.arange(1, len(curve["accuracy"]) + 1)
    axes.plot(counts, curve["accuracy"], label="Accuracy")
    axes.plot(counts, curve["balanced_accuracy"], label="Balanced accuracy")
    axes.set(xlabel="Image features kept", ylabel="Frames right, on new patients", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower right")


@plot
def loss_plot(axes: Axes, histories: Sequence[History]) -> None:
    """Each fold's training and validation loss."""
    for fold, history in enumerate(histories):
        curves = (
            ("Trained on", history.training, "C0", "-"),
            ("Validation", history.validation, "C1", "--"),
        )
        for name, losses, colour, dashes in curves:
            epochs, label = np.arange(len(losses)) + 1, None if fold else name
            axes.plot(epochs, losses, color=colour, linestyle=dashes, linewidth=1, label=label)
    axes.set(xlabel="Epoch", ylabel="Cross-entropy", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right")


@plot
def scatter_plot(axes: Axes, scatter: Scatter, codes: Codes, names: Sequence[str]) -> None:
    """Points, marked by their `codes`."""
    step, marks = -(-len(codes) // MOST_POINTS), []
    points, shown = scatter.points[::step], codes[::step]
    for code, marker in zip(range(len(names)), cycle("o^sDvPX*")):
        marks += axes.plot(
            *points[shown == code].T, linestyle="none", marker=marker, ms=3.5, mew=0, alpha=0.6
        )
    axes.set(xlabel=scatter.axes[0], ylabel=scatter.axes[1])
    axes.legend(marks, [name[:30] for name in names], markerscale=2, frameon=True, loc="best")


@plot
def agreement_plot(axes: Axes, metrics: Metrics) -> None:
    """Predicted against true scores."""
    step, scores = -(-len(metrics.scores.labels) // MOST_POINTS), metrics.scores
    ends = [scores.labels.min(), scores.labels.max()]
    axes.plot(ends, ends, color="#bbbbbb", linestyle="-", linewidth=0.8)
    axes.scatter(scores.labels[::step], scores.predicted[::step], 14, "C0", alpha=0.4, linewidths=0)
    axes.set(xlabel="True score", ylabel="Predicted score")
