"""`pleura features`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import warn


def features(
    inputs: shared.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="FILE.csv or FILE.parquet.")],
    recipe: shared.OneRecipe = None,
    settings: shared.Settings = None,
    label: shared.Label = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Write a recipe's features, a row a frame."""
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.modalities import parse_modality
    from pleura.cohorts.subjects import SubjectRule
    from pleura.evaluation.modality_vote import open_extractor
    from pleura.recipes.registry import make_recipe, parse_settings
    from pleura.reports.feature_table import write_features
    from pleura.runner import Runner

    method = make_recipe(recipe, parse_settings(settings or []))
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_inputs(inputs, rule=rule, label=label or True, modality=modality)
    extractor = open_extractor(method, cohort.entries, parse_modality(modality))
    failures = write_features(
        extractor,
        cohort,
        Runner(jobs=jobs, cache=not no_cache, cluster=cluster),
        output,
        force=force,
    )
    for remark in (*cohort.notes, *failures):
        warn(str(remark))
    warn(f"Wrote {output}")
    raise typer.Exit(1 if failures else 0)
