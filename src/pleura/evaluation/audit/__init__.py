"""Checks for what would make a study's figures better than its model."""
