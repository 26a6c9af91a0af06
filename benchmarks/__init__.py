"""Pleura timed beside public libraries. Run `make benchmark`."""
