"""The detector: it turns one target's observations into its verdict. Each module states its own rules.

`seen` keeps the facts. `signals` measure times from them, which `learning` compares with what is usual at that load.
`symptoms` each judge one thing that users feel, `incidents` says which of those page, and `verdict` puts them in order.

This package is pure. It does no I/O, and takes the time only from its arguments.
"""
