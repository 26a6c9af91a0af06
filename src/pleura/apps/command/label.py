"""The command that labels scans on a local page."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pleura.apps.command import options as shared
from pleura.apps.command.serve import run_page
from pleura.apps.command.terminal import say, warn
from pleura.errors import UsageError, listing
from pleura.extras import needing_extra


def label(
    data: Annotated[Path, Argument(help="A folder of scans, or a manifest.")],
    classes: Annotated[
        list[str] | None, Option(metavar="A,B", help="The classes to choose from.")
    ] = None,
    label: shared.Label = None,
    findings: Annotated[
        list[str] | None, Option(metavar="A,B", help="Findings to mark, in place of --classes.")
    ] = None,
    score: Annotated[
        str | None, Option(metavar="COLUMN", help="A grade to give, in place of --classes.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, max=9, help="The highest grade.")] = 3,
    rater: Annotated[
        str | None, Option(metavar="NAME", help="Label as a second rater, blind to the first.")
    ] = None,
    settle: Annotated[
        str | None, Option(metavar="NAME", help="Give kappa, and settle with this second rater.")
    ] = None,
    informative: Annotated[
        bool, Option("--informative", help="Put the scans that a model needs most first.")
    ] = False,
    doubts: Annotated[
        bool, Option("--doubts", help="Show only labels that out-of-fold predictions doubt.")
    ] = False,
    add_new: Annotated[
        bool, Option("--add-new", help="Add the folder's scans that the manifest lacks.")
    ] = False,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    modality: shared.Modality = None,
    port: shared.Port = 8001,
    host: shared.Host = "127.0.0.1",
    allow_host: shared.AllowHost = None,
    certificate: shared.Certificate = None,
    key: shared.Key = None,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Label scans by keyboard on a local page, into a manifest."""
    from threadpoolctl import threadpool_limits

    from pleura.apps.label.hints import Hints
    from pleura.apps.label.sheet import open_sheet
    from pleura.apps.label.task import Task
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.spelling import parse_modality
    from pleura.cohorts.subjects import SubjectRule
    from pleura.runner import Runner

    with needing_extra("serve", "pleura label"):
        from pleura.apps.label.app import create_app
        from pleura.apps.web.limits import Limits
        from pleura.apps.web.middleware import Access
        from pleura.apps.web.server import listen, prepared_server

    task = Task.of(
        classes=",".join(classes or []),
        label=label,
        findings=",".join(findings or []),
        score=score,
        top=top,
        rater=rater,
        settle=settle,
    )
    if sum(map(bool, (informative, doubts, task.rater))) > 1:
        raise UsageError("Give only one of --informative, --doubts, --rater and --settle.")
    access = Access.for_host(host, allow_host or [])
    rule, stated = SubjectRule(None, subject_pattern, each_file_a_patient), parse_modality(modality)
    with listen(host, port) as listener:
        by_folder = dict.fromkeys(task.columns, task.choices if task.kind == "classes" else ())
        sheet = open_sheet(data, rule, stated, by_folder, add_new=add_new)
        cohort = load_inputs(data if data.is_dir() else sheet.path, modality=modality)
        warn(*(f"{note}\nTo label them too, give --add-new." for note in cohort.notes))
        rows = sheet.read([*task.answer_columns(), *task.second, *task.original, "subject"])
        task = task.resuming(rows)
        warn(*task.overview(rows))
        # The whole scan is shown, so a mistyped choice of frames can be mended on the page.
        entries = [replace(entry, problems=()) for entry in cohort]
        hints, limits = Hints(entries, stated, Runner(jobs=jobs, cache=not no_cache)), Limits()
        shown = hints.informative_first(task, rows) if informative else None
        if doubts:
            if not (shown := hints.doubted(task, rows)):
                say("No label is doubted. That does not show that all are right.")
                return
            heading = f"Doubted labels: {len(shown):,}. Many will be right, so look at each:"
            warn(listing(heading, [f"{entries[at].place}: {text}" for at, text in shown.items()]))
        app = create_app(sheet, task, shown, hints, access, limits)
        with threadpool_limits(1), hints.searching():
            warn(f"Each answer is saved in {sheet.path}.")
            run_page(prepared_server(app, limits, certificate, key), listener, access)
