"""Running extraction, splits and metrics."""
