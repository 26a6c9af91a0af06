"""Array in, named numbers out."""
