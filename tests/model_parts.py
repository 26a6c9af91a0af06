from dataclasses import replace


def with_parts(model, **parts):
    """The model with some parts of its classifier replaced."""
    return replace(model, classifier=replace(model.classifier, **parts))
