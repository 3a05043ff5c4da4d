"""The web UI at `/`: the documents that it is given, and the files that draw them."""
