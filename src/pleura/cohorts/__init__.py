"""A manifest or folder to a `Cohort`: labels, patients and clinical values."""
