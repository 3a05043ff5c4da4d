"""Connections to a server: credentials, TLS, proxies and transports. This package knows no server kind."""
