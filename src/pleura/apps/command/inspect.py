"""The commands that show what Pleura reads, measures and keeps."""

import json
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.errors import ScanError, UsageError
from pleura.outputs import check_free, check_suffix, write_files

if TYPE_CHECKING:
    from pleura.cohorts.cohort import Entry
    from pleura.recipes.recipe import View


def inspect(
    inputs: shared.Inputs,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="FILE.png: a contact sheet of what a model would see."),
    ] = None,
    model_file: Annotated[
        str | None, typer.Option("--model", help="The model that the sheet is for.")
    ] = None,
    recipe: shared.OneRecipe = None,
    settings: shared.Settings = None,
    modality: shared.Modality = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Say what is read from each scan."""
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.spelling import parse_modality
    from pleura.extraction.extractor import Extractor, attempt
    from pleura.recipes.registry import make_recipe, parse_settings
    from pleura.reports.inspection import MAX_SCANS, contact_sheet, in_words, inspect_entry
    from pleura.runner import Runner

    stated = parse_modality(modality)
    if model_file and (recipe or settings):
        raise UsageError("A model has its own recipe and settings. Leave out --recipe and --set.")
    if output:
        check_suffix(output, ".png")
        check_free([output], force=force)
        model = pleura.load_model(model_file) if model_file else None
        method = model.recipe if model else make_recipe(recipe, parse_settings(settings or []))

    def view(entry: "Entry") -> "View":
        """A sheet may mix modalities, so without a model each scan keeps its own."""
        if model:
            return Extractor(method, model.modality, stated).view_entry(entry)
        unembedded = method.model_copy(update={"embedding": None})  # A sheet needs no network.
        return Extractor.without_model(unembedded, [entry], stated).view_entry(entry)

    entries, failed = load_inputs(inputs).entries, False
    read_facts = partial(attempt, partial(inspect_entry, stated=stated))
    for facts in Runner(jobs=jobs, progress=False).map(read_facts, entries, ""):
        if isinstance(facts, ScanError):
            facts, failed = {"path": facts.name, "error": facts.reason}, True
        say(json.dumps(facts) if as_json else in_words(facts))
    if output:
        write_files({output: contact_sheet(view, entries, Runner(jobs=jobs))}, force=force)
        warn(f"Wrote {output}, of {min(len(entries), MAX_SCANS)} of the {len(entries)} scans")
    raise typer.Exit(1 if failed else 0)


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
    """Write a recipe's features, with one row for each frame."""
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.spelling import parse_modality
    from pleura.cohorts.subjects import SubjectRule
    from pleura.extraction.extractor import Extractor
    from pleura.recipes.registry import make_recipe, parse_settings
    from pleura.reports.feature_table import write_features
    from pleura.runner import Runner

    method = make_recipe(recipe, parse_settings(settings or []))
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_inputs(inputs, rule=rule, label=label or True, modality=modality)
    extractor = Extractor.without_model(method, cohort.entries, parse_modality(modality))
    runner = Runner(jobs=jobs, cache=not no_cache, cluster=cluster)
    failures = write_features(extractor, cohort, runner, output, force=force)
    warn(*cohort.notes, *map(str, failures), f"Wrote {output}")
    raise typer.Exit(1 if failures else 0)


def recipes(as_json: shared.Json = False) -> None:
    """List the methods and their settings."""
    from pleura.recipes.registry import DEFAULT_RECIPE, recipe_names, recipe_type

    for name in recipe_names():
        kind = recipe_type(name)
        unrecorded = {
            key: field.default for key, field in kind.model_fields.items() if field.exclude
        }
        required = any(field.is_required() for field in kind.model_fields.values())
        defaults = {} if required else kind().model_dump(mode="json") | unrecorded
        if as_json:
            about = {"name": name, "modality": kind.modality or "any", "summary": kind.summary}
            say(json.dumps(about | {"settings": defaults}))
            continue
        default = ", the default" if name == DEFAULT_RECIPE else ""
        say(f"{name} ({kind.modality or 'any modality'}{default})")
        say(f"  {kind.summary}")
        for key, value in defaults.items():
            typed = re.sub(r'[][" ]', "", json.dumps(value))
            say(f"    {f'{key}={typed}':<24} {kind.model_fields[key].description or ''}")


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that it holds.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Show or clear the cache of extracted features."""
    from pleura.cache import GIGABYTE, cache_folder, limit_bytes, stored, trim

    limit = limit_bytes()
    if clear:
        warn(f"Deleted {trim(0, 0) / 1e6:,.1f} MB")
    files, folder = stored(), cache_folder()
    size = sum(file.size for file in files)
    if as_json:
        facts = {"folder": str(folder), "files": len(files), "bytes": size, "limit_bytes": limit}
        say(json.dumps(facts))
    else:
        say(f"{folder}: {len(files):,} files, {size / 1e6:,.1f} MB of {limit / GIGABYTE:g} GB")
