"""One file or series to a `Scan`, and the simulator."""
