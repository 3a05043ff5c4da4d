"""Explain network failures to a user."""

import errno
import os
import socket
import ssl

from collector.base.threads import NoThread
from collector.protocols.failures import ReplyError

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


def is_own_shortage(error: BaseException) -> bool:
    """Tell whether this process lacked a descriptor, a thread or memory."""
    cause = root_cause(error)
    is_out_of_memory = isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.errno == errno.ENOMEM)
    return is_out_of_memory or isinstance(cause, NoThread) or is_out_of_descriptors(cause)


def explain(error: BaseException, where: str, has_answered: bool = False) -> str:
    """Describe a failure to reach `where` in one line, with a likely fix. An address that has answered is right."""
    if isinstance(error, ReplyError):
        return f"the connection to {where} failed: {error}"
    cause = root_cause(error)
    if isinstance(cause, NoThread):
        return str(cause)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the certificate of {where} was not accepted ({cause.verify_message}); check the name or give --ca-file"
    if isinstance(cause, ssl.SSLError):
        # `reason` is one of OpenSSL's codes, such as TLSV13_ALERT_CERTIFICATE_REQUIRED.
        failed = f"TLS with {where} failed ({cause.reason})"
        if "CERTIFICATE" in str(cause.reason):
            return f"{failed}; give --cert-file and --key-file"
        return failed if has_answered else f"{failed}; does it speak https?"
    if isinstance(cause, socket.gaierror):
        return f"the host name of {where} cannot be resolved; check {'DNS' if has_answered else 'the URL'}"
    if is_out_of_descriptors(cause):
        return "tokenpulse is out of file descriptors; raise the limit with 'ulimit -n'"
    if isinstance(cause, ConnectionRefusedError):
        return (
            f"connection refused by {where}; check {'' if has_answered else 'the URL and '}that the server is running"
        )
    reason = os.strerror(cause.errno) if isinstance(cause, OSError) and cause.errno else str(cause)
    return f"the connection to {where} failed: {reason or type(cause).__name__}"
