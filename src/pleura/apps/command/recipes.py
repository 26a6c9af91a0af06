"""`pleura recipes`."""

import json

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say


def recipes(as_json: shared.Json = False) -> None:
    """List the methods and their settings."""
    from pleura.recipes.registry import DEFAULT_RECIPE, recipe_names, recipe_type

    for name in recipe_names():
        kind = recipe_type(name)
        defaults = kind().model_dump(mode="json")
        if as_json:
            about = {"name": name, "modality": kind.modality, "summary": kind.summary}
            say(json.dumps(about | {"settings": defaults}))
            continue
        say(f"{name} ({kind.modality}{', the default' if name == DEFAULT_RECIPE else ''})")
        say(f"  {kind.summary}")
        for key, value in defaults.items():
            typed = json.dumps(value).strip('"').replace("[]", "")
            say(f"    {f'{key}={typed}':<24} {kind.model_fields[key].description}")
