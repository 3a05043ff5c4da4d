"""Turns a reply's bytes into a Record, and a metrics page into a Snapshot."""
