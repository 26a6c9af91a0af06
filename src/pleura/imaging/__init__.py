"""Array in, array out: frame choice, overlay removal, resizing and wavelets."""
