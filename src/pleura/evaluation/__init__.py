"""Splits, cross-validation, metrics and their confidence intervals."""
