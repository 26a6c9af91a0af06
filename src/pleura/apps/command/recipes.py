"""`pleura recipes`."""

import json
import re

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say


def recipes(as_json: shared.Json = False) -> None:
    """List the methods and their settings."""
    from pleura.recipes.registry import DEFAULT_RECIPE, recipe_names, recipe_type

    for name in recipe_names():
        kind = recipe_type(name)
        unrecorded = {
            key: field.default for key, field in kind.model_fields.items() if field.exclude
        }
        defaults = kind().model_dump(mode="json") | unrecorded
        if as_json:
            about = {"name": name, "modality": kind.modality or "any", "summary": kind.summary}
            say(json.dumps(about | {"settings": defaults}))
            continue
        default = ", the default" * (name == DEFAULT_RECIPE)
        say(f"{name} ({kind.modality or 'any modality'}{default})")
        say(f"  {kind.summary}")
        for key, value in defaults.items():
            typed = re.sub(r'[][" ]', "", json.dumps(value))
            say(f"    {f'{key}={typed}':<24} {kind.model_fields[key].description}")
