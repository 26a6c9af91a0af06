"""Train and honestly evaluate lung-disease classifiers. For research; not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING

from pleura.errors import PleuraError
from pleura.version import __version__

if TYPE_CHECKING:
    from pleura.api import adapt, audit, evaluate, extract_features, train, validate
    from pleura.cohorts.cohort import Cohort
    from pleura.cohorts.loading import load_cohort
    from pleura.evaluation.metrics import score_predictions
    from pleura.evaluation.segmentation import train_segmenter
    from pleura.imaging.segmenter import load_segmenter
    from pleura.models.model import Model, load_model
    from pleura.models.prediction import Prediction
    from pleura.models.saliency import explain
    from pleura.models.segmenting import segment
    from pleura.models.signs import signs_of
    from pleura.recipes.recipe import Recipe, View
    from pleura.reports.result import Result
    from pleura.scans.reader import read
    from pleura.scans.scan import Scan

__all__ = [
    "Cohort",
    "Model",
    "PleuraError",
    "Prediction",
    "Recipe",
    "Result",
    "Scan",
    "View",
    "__version__",
    "adapt",
    "audit",
    "evaluate",
    "explain",
    "extract_features",
    "load_cohort",
    "load_model",
    "load_segmenter",
    "read",
    "score_predictions",
    "segment",
    "signs_of",
    "train",
    "train_segmenter",
    "validate",
]

# Imported on first use, so that `pleura --help` and a prediction do not wait for scikit-learn.
_HOMES = {
    "Cohort": "cohorts.cohort",
    "Model": "models.model",
    "Prediction": "models.prediction",
    "Recipe": "recipes.recipe",
    "Result": "reports.result",
    "Scan": "scans.scan",
    "View": "recipes.recipe",
    "adapt": "api",
    "audit": "api",
    "evaluate": "api",
    "explain": "models.saliency",
    "extract_features": "api",
    "load_cohort": "cohorts.loading",
    "load_model": "models.model",
    "load_segmenter": "imaging.segmenter",
    "read": "scans.reader",
    "score_predictions": "evaluation.metrics",
    "segment": "models.segmenting",
    "signs_of": "models.signs",
    "train": "api",
    "train_segmenter": "evaluation.segmentation",
    "validate": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'pleura' has no attribute {name!r}")
    return getattr(import_module(f"pleura.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
