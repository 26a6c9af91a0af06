"""`pleura explain`."""

from pathlib import Path
from typing import Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.outputs import check_free, check_suffix, write_files


def explain(
    model_name: shared.Model,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="One scan, or a DICOM series.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="FILE.png.")],
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--value", metavar="NAME=VALUE", help="A clinical value that the model needs."
        ),
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="A lung mask of your own.")] = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Show where the evidence for an answer lies, and the top reasons."""
    from pleura.apps.model_facts import limits_of
    from pleura.cohorts.headers import header_key
    from pleura.errors import UsageError
    from pleura.recipes.registry import parse_assignments
    from pleura.reports.explanation_picture import explanation_lines, explanation_png

    check_suffix(output, ".png")
    check_free([output], force=force)
    model, clinical = pleura.load_model(model_name), parse_assignments(values or [], "--value")
    if {header_key(name) for name in clinical} != {header_key(name) for name in model.clinical}:
        needed = " ".join(f"--value {name}=..." for name in model.clinical)
        advice = (
            f"needs {needed}. Leave a value empty if it is unknown"
            if needed
            else "takes no --value"
        )
        raise UsageError(f"This model {advice}.")
    explanation = pleura.explain(model, path, clinical, mask=mask)
    write_files({output: explanation_png(explanation)}, force=force)
    say("\n".join(explanation_lines(explanation)))
    warn(f"Wrote {output}\n{limits_of(model.card)}")
