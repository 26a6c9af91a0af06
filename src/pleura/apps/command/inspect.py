"""`pleura inspect`."""

import json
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
    from pleura.cohorts.modalities import parse_modality
    from pleura.evaluation.extraction import Extractor
    from pleura.evaluation.modality_vote import open_extractor
    from pleura.evaluation.scan_work import attempt
    from pleura.recipes.registry import make_recipe, parse_settings
    from pleura.reports.inspection import in_words, inspect_entry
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
        """A sheet may mix modalities, so without a model each scan is taken for what it is."""
        if model:
            return Extractor(method, model.modality, stated).view_entry(entry)
        unembedded = method.model_copy(update={"embedding": None})  # Looking needs no download.
        return open_extractor(unembedded, [entry], stated).view_entry(entry)

    entries, failed = load_inputs(inputs).entries, False
    look = partial(attempt, partial(inspect_entry, stated=stated))
    for facts in Runner(jobs=jobs, progress=False).map(look, entries, ""):
        if isinstance(facts, ScanError):
            facts, failed = {"path": facts.name, "error": facts.reason}, True
        say(json.dumps(facts) if as_json else in_words(facts))
    if output:
        from pleura.reports.contact_sheet import MAX_SCANS, contact_sheet

        write_files({output: contact_sheet(view, entries, Runner(jobs=jobs))}, force=force)
        warn(f"Wrote {output}" + f", of the first {MAX_SCANS} scans" * (len(entries) > MAX_SCANS))
    raise typer.Exit(1 if failed else 0)
