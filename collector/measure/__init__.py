"""Turns a reply's bytes into a Record, and a scrape into a Snapshot."""
