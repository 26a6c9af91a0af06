"""`pleura audit`."""

import json
from typing import Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn

SCANS_SHOWN = 20


def audit(
    data: shared.Data,
    recipe: shared.OneRecipe = None,
    settings: shared.Settings = None,
    label: shared.Label = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    stress: shared.Stress = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a finding a line.")] = False,
) -> None:
    """Look for copies, conflicting labels, shortcuts and brittleness."""
    from pleura.recipes.registry import parse_settings

    cohort = pleura.load_cohort(
        data,
        label=label,
        subject=subject,
        subject_pattern=subject_pattern,
        each_file_a_patient=each_file_a_patient,
        allow_missing_files=True,
        modality=modality,
    )
    for note in cohort.notes:
        warn(note)
    findings = pleura.audit(
        cohort,
        recipe,
        settings=parse_settings(settings or []),
        modality=modality,
        stress=stress,
        seed=seed,
        jobs=jobs,
        cache=not no_cache,
    )
    for finding in findings:
        if as_json:
            say(json.dumps(finding))
            continue
        say(f"{'PROBLEM' if finding['undermines'] else 'Note':<8} {finding['text']}")
        for scan in finding["scans"][:SCANS_SHOWN]:
            about = scan.get("reason") or f"picture {scan['picture']}, {scan['label']}"
            say(f"{'':<11}{scan['path']} ({about})")
        if (more := len(finding["scans"]) - SCANS_SHOWN) > 0:
            say(f"{'':<11}and {more} more; --json lists them all")
