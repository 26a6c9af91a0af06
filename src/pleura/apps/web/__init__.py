"""The page and the HTTP API of `pleura serve`."""
