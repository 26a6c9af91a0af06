"""`pleura label`: a local page on which a rater labels scans into a manifest."""
