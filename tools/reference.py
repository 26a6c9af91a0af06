"""Writes the reference of options and settings in docs/commands.md, from the code."""

import io
import re
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import typer

from pleura.apps.command import app
from pleura.apps.command.inspect import recipes
from pleura.recipes.recipe import BUILT_IN_RECIPES

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARKER = "<!-- `make reference` writes the rest of this page from the code. -->\n"


def spelling(option):
    return min(option.opts, key=len)


def option_item(option):
    """Some options say their default in words, at the end of their help."""
    meaning, _, said = option.help.removesuffix("]").partition("  [default: ")
    name = f"{spelling(option)} {option.metavar or ''}".strip()
    default = said or option.default
    unsaid = default is None or default is False or default == ""
    return f"- `{name}`: {meaning}" + ("" if unsaid else f" Default: {default}.")


def parameters(command, kind):
    return [parameter for parameter in command.params if parameter.param_type_name == kind]


def command_section(commands, shared):
    """Commands that are one function share a section."""
    first = commands[0]
    arguments = [each.metavar or each.name.upper() for each in parameters(first, "argument")]
    yield "### " + ", ".join(f"`{' '.join([each.name, *arguments])}`" for each in commands)
    yield " ".join(each.help for each in commands)
    items = {option_item(option): spelling(option) for option in parameters(first, "option")}
    if own := [line for line in items if line not in shared]:
        yield "\n".join(own)
    if names := [f"`{name}`" for line, name in items.items() if line in shared]:
        yield f"Shared: {', '.join(names)}."


def options():
    sections = {}
    for command in typer.main.get_command(app).commands.values():
        sections.setdefault(command.callback.__wrapped__, []).append(command)
    uses = Counter(
        option_item(option)
        for first, *_ in sections.values()
        for option in parameters(first, "option")
    )
    shared = sorted(line for line, count in uses.items() if count > 1)
    yield "## Each command"
    for commands in sections.values():
        yield from command_section(commands, shared)
    yield "## Shared options"
    yield "\n".join(shared)


def settings():
    """What `pleura recipes` prints, with the settings that all recipes share given once."""
    with redirect_stdout(io.StringIO()) as printed:
        recipes()
    items = {
        name: re.sub(r"(?m)^ {4}(\S+) +", r"- `\1`: ", lines).splitlines()
        for name, lines in re.findall(r"(?m)^(\S+) .*\n.*\n((?: {4}.*\n)*)", printed.getvalue())
        if name in BUILT_IN_RECIPES
    }
    shared = [line for line in items["auto"] if all(line in lines for lines in items.values())]
    yield "## Recipe settings"
    yield "Change these defaults with `--set`. Every recipe has the settings of the first list."
    yield "\n".join(shared)
    for name, lines in items.items():
        yield f"### `{name}`"
        yield "\n".join(line for line in lines if line not in shared)


def reference():
    """The whole page, which keeps its own first paragraphs."""
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return "\n\n".join([introduction + MARKER.strip(), *options(), *settings()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
