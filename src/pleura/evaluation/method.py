"""How a figure was measured, for reports and model cards."""

import platform
from importlib import metadata

from pleura.evaluation.protocol import Scheme
from pleura.evaluation.splits import tested_folds
from pleura.evaluation.study import Study
from pleura.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "av", "pillow", "pydicom", "onnxruntime")


def describe_test(study: Study) -> str:
    roster = study.roster
    folds = len(tested_folds(study.folds))
    unit = "patient" if roster.units.max() == roster.patients.max() else "group of patients"
    return {
        Scheme.KFOLD: f"{folds}-fold cross-validation by {unit}",
        Scheme.PATIENT: f"leaving out one {unit} at a time",
        Scheme.SOURCE: f"leaving out each of {folds} sources in turn",
        Scheme.HOLDOUT: f"one hold-out split by {unit}",
        Scheme.EXTERNAL: "an external test set",
    }[study.protocol.honest_scheme]


def software_versions() -> dict[str, str]:
    import cv2

    ours = {"pleura": __version__, "python": platform.python_version(), "opencv": cv2.__version__}
    return ours | {name: metadata.version(name) for name in _LIBRARIES}
