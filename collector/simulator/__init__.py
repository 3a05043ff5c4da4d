"""The simulator is a TGI-compatible server with known true timings, for the demo and the tests.

A request passes through these modules in order:

1. `server` owns the port, and `routes` parses the request into one of the `bodies`.
2. Each prompt becomes a `generation`, which `respond` submits to the `engine`.
3. The engine applies `validation`, queues the generation and gives it one token at each step.
4. `respond` sends the tokens in the format that `replies` defines for the route and the TGI version (`dialect`).
5. When the generation ends, the engine adds it to the `metrics` and to the log of true `timings`.
6. When the request ends, its `spans` go to the `span_exporter`, if there is one.

It leaves out tools, grammars, log probabilities on OpenAI routes, split prefills and limits on batch memory.
It validates `best_of`, but generates one answer.
"""
