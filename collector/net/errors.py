"""Explain network failures to a user."""

import errno
import os
import socket
import ssl

_OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS)


def root_cause(error: BaseException) -> BaseException:
    """Return the operating system's error from under an HTTP library's wrappers."""
    while not (isinstance(error, OSError) and error.errno is not None):
        # A name with several addresses gives a group of errors, of which the first stands for all.
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
        if inner is None:
            break
        error = inner
    return error


def is_out_of_descriptors(error: BaseException) -> bool:
    cause = root_cause(error)
    return isinstance(cause, OSError) and cause.errno in _OUT_OF_DESCRIPTORS


def explain(error: BaseException, where: str) -> str:
    """Describe a failure to reach `where` in one line, with the fix if there is a likely one."""
    cause = root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the certificate of {where} was not accepted ({cause.verify_message}); check the name or give --ca-file"
    if isinstance(cause, ssl.SSLError):
        # `reason` is one of OpenSSL's codes, such as TLSV13_ALERT_CERTIFICATE_REQUIRED.
        fix = "give --cert-file and --key-file" if "CERTIFICATE" in str(cause.reason) else "does it speak https?"
        return f"TLS with {where} failed ({cause.reason}); {fix}"
    if isinstance(cause, socket.gaierror):
        return f"the host name of {where} cannot be resolved; check the URL"
    if is_out_of_descriptors(cause):
        return "tokenpulse is out of file descriptors; raise the limit with 'ulimit -n'"
    if isinstance(cause, ConnectionRefusedError):
        return f"connection refused by {where}; check the URL and that the server is running"
    reason = os.strerror(cause.errno) if isinstance(cause, OSError) and cause.errno else str(cause)
    return f"the connection to {where} failed: {reason or type(cause).__name__}"
