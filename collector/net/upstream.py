"""The way to a target: its address, credentials, TLS and proxy. The load path and the scrape path share one."""

import errno
import os
import socket
import ssl

from collector.base.errors import ConfigError
from collector.config.address import Address, parse_address
from collector.config.settings import Target
from collector.net.auth import Credentials

OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS)


class Upstream:
    """Making one checks every file and URL that the target names."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.address = parse_address(target.url)
        self.scraping = (target.metrics_url or "").lower() != "none"
        self.metrics = self._metrics_address(target.metrics_url) if target.metrics_url and self.scraping else None
        self.proxy = parse_address(target.proxy, "--proxy") if target.proxy else None
        if self.proxy and not (target.proxy or "").startswith("http://"):
            raise ConfigError("--proxy must start with http://; requests to https servers are tunnelled through it")
        self.credentials = Credentials(target, self.address)
        secure = "https" in (self.address.scheme, self.metrics and self.metrics.scheme)
        self.tls = _tls_context(target) if secure or target.ca_file or target.cert_file else None

    def _metrics_address(self, text: str) -> Address:
        return parse_address(self.address.origin + text if text.startswith("/") else text, "--metrics-url")


def _tls_context(target: Target) -> ssl.SSLContext:
    def no_password() -> str:
        raise ConfigError(f"{target.key_file or target.cert_file}: the private key is encrypted; give a decrypted one")

    try:
        context = ssl.create_default_context(cafile=target.ca_file)
    except OSError as error:
        raise ConfigError(f"{target.ca_file}: is not a readable PEM bundle: {error.strerror}") from None
    if target.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if target.cert_file:
        try:
            context.load_cert_chain(target.cert_file, target.key_file, no_password)
        except OSError as error:
            raise ConfigError(f"{target.cert_file}: is not a PEM certificate with its key: {error.strerror}") from None
    return context


def root_cause(error: BaseException) -> BaseException:
    """The operating system's error under an HTTP library's wrappers."""
    found: BaseException | None = error
    while found is not None:
        error = found
        if isinstance(error, OSError) and error.errno is not None:
            break
        found = error.__cause__ or error.__context__
    return error


def explain(error: BaseException, where: str) -> str:
    """A network failure in one line, with the fix where there is a likely one."""
    cause = root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the certificate of {where} was not accepted ({cause.verify_message}); check the name or give --ca-file"
    if isinstance(cause, ssl.SSLError):
        fix = "give --cert-file and --key-file" if "CERTIFICATE" in str(cause.reason) else "does it speak https?"
        return f"TLS with {where} failed ({cause.reason}); {fix}"
    if isinstance(cause, socket.gaierror):
        return f"the host name of {where} cannot be resolved; check the URL"
    if isinstance(cause, OSError) and cause.errno in OUT_OF_SOCKETS:
        return "tokenpulse is out of file descriptors; raise the limit with 'ulimit -n'"
    # With several addresses for one name, asyncio keeps only the text of each failure.
    if isinstance(cause, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(cause):
        return f"connection refused by {where}; check the URL and that the server is running"
    reason = os.strerror(cause.errno) if isinstance(cause, OSError) and cause.errno else str(cause)
    return f"the connection to {where} failed: {reason or type(cause).__name__}"
