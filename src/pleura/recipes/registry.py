"""Recipes by name, with settings as the user typed them."""

import importlib
import inspect
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata

from pydantic import ValidationError

from pleura.errors import PleuraError, UsageError
from pleura.recipes.recipe import BUILT_IN_RECIPES, DEFINED, Recipe

DEFAULT_RECIPE = "auto"
ENTRY_POINT_GROUP = "pleura.recipes"


def recipe_names() -> list[str]:
    """Every recipe that can be used. This imports all plugins, and warns of any that fails."""
    for name in _plugins():
        try:
            recipe_type(name)
        except PleuraError as error:
            warnings.warn(str(error), stacklevel=2)
    own = (name for name, kind in DEFINED.items() if not inspect.isabstract(kind))
    return [*BUILT_IN_RECIPES, *sorted(own)]


def recipe_type(name: str, package: str | None = None) -> type[Recipe]:
    """A built-in recipe, or else one that this process has defined, or else an installed one.

    `package` is what `recipe_package` gave when a model was saved. It is named if it is missing.
    """
    name = name.strip().lower()
    if name in BUILT_IN_RECIPES:
        module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
        return getattr(module, name.title().replace("-", ""))
    if name in DEFINED:
        return DEFINED[name]
    plugins = _plugins()
    if name in plugins:
        return _load_plugin(name, plugins[name])
    provider = f"the package {package[:100]!r}" if package else "the package that provides it"
    raise UsageError(
        f"The recipe {name[:100]!r} is not installed. Install {provider}, or run the code that "
        f"defines its class first. Choose from: {', '.join([*BUILT_IN_RECIPES, *sorted(plugins)])}."
    )


def recipe_package(recipe: Recipe) -> str | None:
    """The installed package that provides the recipe. None if it is built in or unregistered."""
    name = recipe.name.lower()
    points = [] if name in BUILT_IN_RECIPES else _plugins().get(name, [])
    return _package_of(points[0]) if points else None


def _plugins() -> dict[str, list[metadata.EntryPoint]]:
    found: dict[str, list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=ENTRY_POINT_GROUP):
        if point.name.lower() not in BUILT_IN_RECIPES:
            found.setdefault(point.name.lower(), []).append(point)
    return found


def _package_of(point: metadata.EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def _load_plugin(name: str, points: Sequence[metadata.EntryPoint]) -> type[Recipe]:
    packages = " and ".join(sorted(map(_package_of, points)))
    if len(points) > 1:
        raise PleuraError(f"The recipe {name!r} is provided by {packages}. Uninstall all but one.")
    try:
        kind = points[0].load()
    except (Exception, SystemExit) as error:  # Importing another's code may raise anything.
        DEFINED.pop(name, None)
        raise PleuraError(
            f"The recipe {name!r} of the package {packages} could not be imported ({error!r})."
        ) from error
    if name not in DEFINED or DEFINED[name] is not kind:
        raise PleuraError(
            f"The package {packages} is faulty: its entry point {name!r} must be a subclass of "
            "pleura.Recipe with that same name."
        )
    return DEFINED[name]


def parse_assignments(assignments: Iterable[str], option: str) -> dict[str, str]:
    """Texts of the form `key=value` as a dictionary. Errors name `option`."""
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = map(str.strip, assignment.partition("="))
        if not equals:
            raise UsageError(f"{option} is written key=value, not {assignment!r}.")
        if values.setdefault(key, value) != value:
            raise UsageError(f"{option} gives {key!r} twice.")
    return values


def parse_settings(assignments: Iterable[str]) -> dict[str, str]:
    """Like `parse_assignments`, with `top-share` read as `top_share`."""
    typed = parse_assignments(assignments, "A setting")
    return {key.replace("-", "_"): value for key, value in typed.items()}


def make_recipes(
    requests: Sequence[str | Recipe], shared: Mapping[str, object] | None = None
) -> dict[str, Recipe]:
    """Recipes by title, from `name` or `name:key=value,key=value`.

    Each takes those of the `shared` settings that it has, and its own win.
    """
    shared = shared or {}
    recipes: dict[str, Recipe] = {}
    known: set[str] = set()
    for request in requests:
        if isinstance(request, Recipe):
            title, kind = request.name, type(request)
            own = {key: getattr(request, key) for key in request.model_fields_set}
        else:
            name, _, text = request.partition(":")
            title, kind = request, recipe_type(name)
            own = dict(parse_settings(re.split(r",(?=\s*[\w-]+=)", text) if text else []))
        known |= set(kind.model_fields)
        inherited = {key: value for key, value in shared.items() if key in kind.model_fields}
        title = f"{title} ({len(recipes) + 1})" if title in recipes else title
        recipes[title] = _validated(kind, inherited | own)
    if unknown := set(shared) - known:
        raise UsageError(
            f"There is no setting {min(unknown)!r}. Choose from: {', '.join(sorted(known))}."
        )
    return recipes


def make_recipe(request: str | Recipe | None, settings: Mapping[str, object] | None) -> Recipe:
    """One recipe, as `make_recipes` builds it. None is the default recipe."""
    (recipe,) = make_recipes([request or DEFAULT_RECIPE], settings).values()
    return recipe


def _validated(kind: type[Recipe], settings: Mapping[str, object]) -> Recipe:
    if inspect.isabstract(kind):
        raise UsageError(f"The recipe {kind.name!r} needs an extract method.")
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        reasons = "; ".join(
            ": ".join([*map(str, problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")])
            for problem in error.errors()
        )
        raise UsageError(
            f"Wrong setting for {kind.name}: {reasons}. `pleura recipes` lists the settings."
        ) from error
