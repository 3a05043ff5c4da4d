"""Build a request and decode a reply, for each API. No I/O."""
