"""A cohort and a recipe to a `Dataset`. Extraction sees no label and no other scan."""
