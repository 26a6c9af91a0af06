"""Arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

Data = Annotated[
    Path,
    Argument(
        help="A manifest (CSV or a workbook), a folder with manifest.csv, or one of class folders."
    ),
]
Model = Annotated[
    str, Argument(metavar="MODEL", help="A .pleura file, xray-chest or xray-pneumonia.")
]
Inputs = Annotated[list[str], Argument(help="Scans, folders or manifests.", metavar="PATH...")]
OneRecipe = Annotated[
    str | None, Option("--recipe", metavar="NAME", help="The method; see `pleura recipes`.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column of diagnoses.")]
Findings = Annotated[
    list[str] | None, Option(metavar="A,B", help="Yes/no columns to predict, in place of --label.")
]
Score = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A column of numbers to predict, in place of --label."),
]
Pool = Annotated[
    str | None,
    Option(metavar="mean|max|sum", help="How a patient's scans are pooled.  [default: by target]"),
]
Clinical = Annotated[
    list[str] | None, Option(metavar="A,B", help="Columns that the model uses beside the scans.")
]
Subject = Annotated[str | None, Option(metavar="COLUMN", help="The column of patient ids.")]
SubjectPattern = Annotated[
    str | None, Option(metavar="REGEX", help=r"Find the patient id in the file name: '(p\d+)_'.")
]
EachFile = Annotated[
    bool, Option("--each-file-a-patient", help="State that no patient has more than one file.")
]
Scheme = Annotated[
    str | None,
    Option(
        "--cv",
        metavar="SCHEME",
        help="kfold (the default), leave-one-patient-out, leave-one-source-out, holdout; or "
        "leave-one-image-out and image-kfold, which are leaky and shown beside a split by patient.",
    ),
]
Folds = Annotated[int | None, Option(metavar="N", help="Folds, for kfold.  [default: 5]")]
Holdout = Annotated[
    float | None, Option(metavar="SHARE", help="Patients tested, for holdout.  [default: 0.25]")
]
Repeats = Annotated[
    int, Option(metavar="N", help="Runs with other seeds, and a significance test of recipes.")
]
Stress = Annotated[
    int | None,
    Option(metavar="N", help="Test scans for the robustness test; 0 for none.  [default: 48]"),
]
By = Annotated[
    list[str] | None, Option(metavar="A,B", help="Columns whose subgroups get their own metrics.")
]
Prevalence = Annotated[
    float | None, Option(metavar="SHARE", help="Also give predictive values at this prevalence.")
]
Test = Annotated[
    Path | None, Option(metavar="DATA", help="An external test set, in place of cross-validation.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="Of two classes, the one that sensitivity is about.")
]
Merge = Annotated[
    list[str] | None, Option(metavar="NAME=A,B", help="Join the labels A and B as one class.")
]
Modality = Annotated[
    str | None,
    Option(metavar="NAME", help="ultrasound, xray or ct, for files whose header does not say."),
]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Any but loopback needs a token in PLEURA_SERVE_TOKEN.")
]
AllowHost = Annotated[
    list[str] | None, Option(metavar="NAME", help="A name by which other computers reach this one.")
]
Certificate = Annotated[
    Path | None,
    Option(metavar="FILE", exists=True, dir_okay=False, help="A PEM certificate, to serve TLS."),
]
Key = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="The private key, if --certificate lacks it.",
    ),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out scans that cannot be used.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds every random choice.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads.  [default: all cores]")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share the work.")
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached features.")]
Force = Annotated[bool, Option("--force", help="Replace existing output.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]


def keywords(context: Context, names: Iterable[str]) -> dict[str, Any]:
    """The command's options of these names, for the Python API, whose keywords match them."""
    given = context.params | {"cache": not context.params["no_cache"]}
    return {name: given[name] for name in names if name in given}
