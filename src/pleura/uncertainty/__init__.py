"""Calibration, conformal sets, pooling and out-of-distribution detection."""
