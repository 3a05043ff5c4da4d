"""A throwaway certificate authority."""

import ssl
from types import SimpleNamespace

import trustme


def certificates(folder, name="127.0.0.1", mutual=False):
    """`server` is a context for a mock. `ca` and `client` are PEM files."""
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(server)
    if mutual:
        authority.configure_trust(server)
        server.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(folder / "client.pem")
    return SimpleNamespace(server=server, ca=str(folder / "ca.pem"), client=str(folder / "client.pem"))
