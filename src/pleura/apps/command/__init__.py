"""The `pleura` command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from pleura.apps.command import demo, inspect, label, node, predict, serve, study, validate
from pleura.apps.command.terminal import describe, say, warn
from pleura.errors import PleuraError, UsageError
from pleura.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo.demo)
app.command()(inspect.recipes)
app.command()(inspect.inspect)
app.command()(label.label)
app.command()(inspect.features)
app.command("evaluate", help="Test recipes on patients that they have not seen.")(study.study)
app.command("train", help="Evaluate a recipe, then save it as a model with its report.")(
    study.study
)
app.command()(predict.predict)
app.command()(validate.validate)
app.command()(validate.adapt)
app.command()(study.audit)
app.command()(predict.explain)
app.command()(predict.segment)
app.command()(predict.signs)
app.command()(serve.serve)
app.command()(serve.bot)
app.command()(node.node)
app.command()(inspect.cache)
app.command()(study.train_segmenter)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"pleura {__version__}")
        raise typer.Exit


@app.callback()
def pleura(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a lung-disease classifier on your scans, and learn how it does on new patients.

    For research only; not a medical device.
    """


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 on failure and 2 on wrong usage."""
    if arguments is None:
        # Run as a program. Garbage collection while the libraries load, and again at exit,
        # would take a fifth of a short command's time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="pleura")
    except (PleuraError, OSError) as error:
        warn(f"Error: {describe(error) if isinstance(error, OSError) else error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
