"""Array in, array out: transforms, frame choice, lung masks and image matching."""
