"""A TGI-compatible server with known true timings, for the demo and the tests."""
