"""The `node` command: a DICOM node that answers the scans sent to it."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import warn
from pleura.errors import UsageError
from pleura.extras import needing_extra


def node(
    model_name: shared.Model,
    callers: Annotated[
        list[str] | None,
        Option("--caller", metavar="TITLE[@IP]", help="An AE title that may send. Repeat it."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A folder for the results.")
    ] = None,
    pacs: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="A PACS for the results.")
    ] = None,
    title: Annotated[str, Option(metavar="TITLE", help="The node's own AE title.")] = "PLEURA",
    host: Annotated[
        str,
        Option(metavar="IP", help="Any other needs PLEURA_NODE_TOKEN, or callers pinned to IPs."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 for any.")] = 11112,
    spool_folder: Annotated[
        Path | None, Option("--spool", metavar="DIR", help="Where scans wait, in private.")
    ] = None,
    quiet_seconds: Annotated[
        float, Option(metavar="S", min=0, help="A CT series is whole after this long with no more.")
    ] = 30,
    max_object_mb: Annotated[int, Option(metavar="N", min=1, help="The largest object.")] = 2000,
    max_queue: Annotated[int, Option(metavar="N", min=1, help="The most scans that wait.")] = 1000,
    from_header: Annotated[
        list[str] | None,
        Option(metavar="NAME=FACT", help="A clinical value from the header, as in age=age-years."),
    ] = None,
    values: Annotated[
        list[str] | None,
        Option("--value", metavar="NAME=VALUE", help="A clinical value for all scans."),
    ] = None,
    no_overlay: Annotated[bool, Option("--no-overlay", help="Return the report alone.")] = False,
) -> None:
    """Receive scans over DICOM, and return a report and an overlay to a folder or a PACS."""
    from pleura.apps.node.network import TOKEN_VARIABLE, Access

    access = Access.parse(title, host, callers or [], os.environ.get(TOKEN_VARIABLE, ""))
    if (output is None) == (pacs is None):
        raise UsageError("Say where results go: either -o DIR or --pacs TITLE@HOST:PORT.")
    with needing_extra("serve", "pleura node"):
        from pleura.apps.node.answering import Answerer
        from pleura.apps.node.delivering import Deliverer, Folder, Pacs
        from pleura.apps.node.receiving import Receiver
        from pleura.apps.node.running import answer_for_ever, process_set_up
    from platformdirs import user_state_path

    from pleura.apps.answers import limits_of
    from pleura.apps.node.clinical import ClinicalRule
    from pleura.apps.node.report import Author
    from pleura.apps.node.spool import Spool
    from pleura.apps.service import logging_to, warm
    from pleura.recipes.registry import parse_assignments

    destination = Folder(output) if output else Pacs(str(pacs), access.title)
    folder = spool_folder or user_state_path("pleura") / "node"
    if output and output.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{output} lies in the spool. Give -o another folder.")
    model = pleura.load_model(model_name)
    clinical = ClinicalRule(
        parse_assignments(values or [], "--value"),
        parse_assignments(from_header or [], "--from-header"),
    )
    clinical.check(model.clinical)
    spool = Spool(folder, quiet_seconds=quiet_seconds, most_scans=max_queue)
    author = Author.of(model_name, spool.name_for("device"))
    answerer = Answerer(
        model=model, author=author, clinical=clinical, with_overlay=not no_overlay, spool=spool
    )
    warm(model)
    with (
        logging_to(warn),
        closing(spool),
        process_set_up(spool),
        Receiver(access, spool, max_object_mb * 10**6).listening(port) as port,
        Deliverer(spool, destination).running(),
    ):
        warn(limits_of(model.card))
        if not access.host.is_loopback or pacs:
            warn("DICOM traffic is not encrypted. Use this only on a network that you trust.")
        warn(f"Results go to {destination}. Scans waiting in {folder}: {len(spool)}.")
        warn(f"{access.title} is listening on {access.host} port {port}. Ctrl-C stops it.")
        answer_for_ever(answerer)
    warn(f"Stopped. Scans waiting for the next start: {len(spool)}.")
