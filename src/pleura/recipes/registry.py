"""Recipes by name, with settings as the user typed them."""

import importlib
import re
from collections.abc import Iterable, Mapping, Sequence

from pydantic import ValidationError

from pleura.errors import UsageError
from pleura.recipes.recipe import Recipe

DEFAULT_RECIPE = "auto"
BUILT_IN = ("auto", "dtcwt-lda", "haralick-tree", "kurtosis-entropy", "phase-cnn", "wavelet-cnn")


def recipe_names() -> list[str]:
    """The names that `recipe_type` knows."""
    return list(BUILT_IN)


def recipe_type(name: str) -> type[Recipe]:
    """The recipe of this name. `dtcwt-lda` is `DtcwtLda` in `dtcwt_lda.py`."""
    if name not in BUILT_IN:
        raise UsageError(f"There is no recipe {name!r}. Choose from: {', '.join(recipe_names())}.")
    module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
    return getattr(module, name.title().replace("-", ""))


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
            title, kind = request, recipe_type(name.strip().lower())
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
