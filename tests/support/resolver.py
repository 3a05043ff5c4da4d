"""A resolver that answers from a table, so that no test asks a real one."""

import socket

NAME = "pods.test"


class FakeResolver:
    """`answer` is the addresses of NAME, the number of an error, or a function that gives either."""

    def __init__(self, monkeypatch, answer):
        self.answer = answer
        self.lookups = 0
        self._real = socket.getaddrinfo
        monkeypatch.setattr(socket, "getaddrinfo", self._look_up)

    def _look_up(self, host, port, family=0, type=0, proto=0, flags=0):
        if host != NAME:
            return self._real(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)
        self.lookups += 1
        answer = self.answer() if callable(self.answer) else self.answer
        if isinstance(answer, int):
            raise socket.gaierror(answer, "the resolver's reason")
        addresses = [address for address in answer if (":" in address) == (family == socket.AF_INET6)]
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(family, type, 6, "", (address, 0)) for address in addresses]


def fake_names(monkeypatch, table):
    """Answer for several names, each with its addresses or the number of an error. Return the names that are asked."""
    real, asked = socket.getaddrinfo, []

    def look_up(host, port, family=0, type=0, proto=0, flags=0):
        if host not in table:
            return real(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)
        asked.append(host)
        if isinstance(table[host], int):
            raise socket.gaierror(table[host], "the resolver's reason")
        return [(family, type, 6, "", (address, port or 0)) for address in table[host]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked
