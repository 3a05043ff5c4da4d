"""Measure LLM inference servers: send requests, scrape metrics and line the two up."""

__version__ = "0.1.0"
