"""One short file a method, and what the methods share."""
