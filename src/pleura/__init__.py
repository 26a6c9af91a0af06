"""Pleura."""
