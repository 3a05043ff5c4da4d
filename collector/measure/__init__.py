"""Turns a reply's bytes into a Record, and a metrics endpoint into a Snapshot."""
