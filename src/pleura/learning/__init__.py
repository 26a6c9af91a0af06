"""Estimators, and the plain predictors that they leave behind."""
