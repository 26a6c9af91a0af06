"""The `node` command: a DICOM node that answers the scans sent to it."""

import os
import sys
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
        Option(
            "--caller",
            metavar="TITLE[@IP]",
            help="An AE title that may send scans. Give it once for each caller, and at least "
            "once. With @IP, the caller needs no token and is accepted from no other address.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="A folder for the results, or give --pacs."),
    ] = None,
    pacs: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="A PACS for the results, or give -o.")
    ] = None,
    with_pacs_tls: Annotated[
        bool,
        Option(
            "--pacs-tls",
            help="Send to the PACS over TLS. Its certificate must name HOST, and come from an "
            "authority that this computer trusts. It is shown --certificate if it asks for one.",
        ),
    ] = False,
    pacs_ca: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="As --pacs-tls, but trust only the PEM certificates in this file.",
        ),
    ] = None,
    title: Annotated[
        str, Option("--title", metavar="TITLE", help="The node's own AE title.")
    ] = "PLEURA",
    host: Annotated[
        str,
        Option(
            metavar="IP",
            help="The address to listen on. Beyond loopback, each caller needs an @IP, or the "
            "token in PLEURA_NODE_TOKEN as its passcode.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 for a free one."),
    ] = 11112,
    certificate: shared.Certificate = None,
    key: shared.Key = None,
    spool_folder: Annotated[
        Path | None,
        Option(
            "--spool",
            metavar="DIR",
            help="Where scans and results wait. Each node needs its own.  "
            "[default: pleura/node in the user's state folder]",
        ),
    ] = None,
    quiet_seconds: Annotated[
        float,
        Option(metavar="S", min=0, help="Answer a CT series when no slice has come for this long."),
    ] = 30,
    max_object_mb: Annotated[
        int, Option(metavar="N", min=1, help="The largest DICOM object to accept, in megabytes.")
    ] = 2000,
    max_queue: Annotated[
        int, Option(metavar="N", min=1, help="The most scans that may wait, or be set aside.")
    ] = 1000,
    from_header: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=FACT",
            help="Take a clinical value from the header. FACT is age-years, age-months or "
            "age-days (completed units from birth to the acquisition or study date, else "
            "Patient's Age if its unit is as fine), sex-letter (M or F), sex-word (male or "
            "female), or weight-kg (0 is unknown).",
        ),
    ] = None,
    values: Annotated[
        list[str] | None,
        Option(
            "--value",
            metavar="NAME=VALUE",
            help="A clinical value that holds for all scans. An empty one means unknown.",
        ),
    ] = None,
    no_overlay: Annotated[
        bool, Option("--no-overlay", help="Return the report alone, without the overlay image.")
    ] = False,
) -> None:
    """Receive scans over DICOM, and return a report and an overlay to a folder or a PACS."""
    # From Python 3.14, `serve` leaves out highdicom, which needs a compiler there.
    with needing_extra("serve" if sys.version_info < (3, 14) else "node", "pleura node"):
        from pleura.apps.node.answering import Answerer
        from pleura.apps.node.delivering import Deliverer, Folder, Pacs, pacs_tls
        from pleura.apps.node.network import TOKEN_VARIABLE, Access
        from pleura.apps.node.receiving import Receiver
        from pleura.apps.node.running import answer_for_ever, process_settings
    from platformdirs import user_state_path

    from pleura.apps.answers import scope_and_notice
    from pleura.apps.node.clinical import ClinicalRule
    from pleura.apps.node.report import Author
    from pleura.apps.node.spool import Spool
    from pleura.apps.service import logging_to, tls_context, warm_up
    from pleura.recipes.registry import parse_assignments

    access = Access.parse(title, host, callers or [], os.environ.get(TOKEN_VARIABLE, ""))
    if (output is None) == (pacs is None):
        raise UsageError("Say where results go: either -o DIR or --pacs TITLE@HOST:PORT.")
    with_pacs_tls = with_pacs_tls or pacs_ca is not None
    if with_pacs_tls and not pacs:
        raise UsageError("--pacs-tls and --pacs-ca need --pacs.")
    own_tls = tls_context(certificate, key)
    outward_tls = pacs_tls(pacs_ca, certificate, key) if with_pacs_tls else None
    destination = Folder(output) if output else Pacs(str(pacs), access.title, outward_tls)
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
    warm_up(model)
    with (
        logging_to(warn),
        closing(spool),
        process_settings(spool),
        Receiver(access, spool, max_object_mb * 10**6).listening(port, own_tls) as port,
        Deliverer(spool, destination).running(),
    ):
        warn(scope_and_notice(model.card))
        if not access.host.is_loopback and not own_tls:
            warn("Scans and the token arrive unencrypted. Give --certificate to require TLS.")
        if pacs and not outward_tls:
            warn("Results go to the PACS unencrypted. Give --pacs-tls to use TLS.")
        if held := len(spool.held()):
            warn(f"Scans whose results were not taken, in {spool.undelivered}: {held}.")
        warn(f"Results go to {destination}. Scans waiting in {folder}: {len(spool)}.")
        warn(f"{access.title} is listening on {access.host} port {port}. Ctrl-C stops it.")
        answer_for_ever(answerer)
    warn(f"Stopped. Scans waiting for the next start: {len(spool)}.")
