"""A real Alertmanager on loopback with the shipped config, whose receivers post to a local webhook."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support.programs import ROOT, free_port, program, serving
from tests.support.prometheus import is_ready

CONFIG = ROOT / "deploy/alertmanager/alertmanager.yml"


@contextmanager
def webhook():
    """Yields its URL and a growing list of the alerts posted to it, each with its `receiver` added."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend({**alert, "receiver": body["receiver"]} for alert in body["alerts"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@contextmanager
def alertmanager(folder):
    """Yields its `host:port` and the webhook's list."""
    binary = program("prometheus-alertmanager", "alertmanager")
    with webhook() as (url, received):
        config = yaml.safe_load(CONFIG.read_text())
        config["route"].update(group_wait="1s", group_interval="1s")
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": url}]
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        command = [
            binary,
            f"--config.file={folder / 'alertmanager.yml'}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        with serving(command, folder / "alertmanager.log", lambda: is_ready(f"http://{address}")):
            yield address, received
