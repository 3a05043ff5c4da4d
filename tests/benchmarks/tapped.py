"""A sidecar with a tap and no probes, and nginx, each in front of a server."""

from contextlib import contextmanager

from tests.support.programs import free_port, program, running, wait_for
from tests.support.sidecar import get, sidecar

TENANT_HEADER = "X-Tenant"
NGINX = """daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
http {{ access_log off; keepalive_requests 1000000; client_max_body_size 0; {temporary_paths}
  upstream model {{ {servers} keepalive 256; keepalive_requests 1000000; }}
  server {{ listen 127.0.0.1:{port};
    location / {{ proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_request_buffering off; }} }} }}"""


@contextmanager
def tapped(folder, *arguments):
    """Yields the sidecar and the tap's port."""
    flags = ("--tap", "127.0.0.1:0", "--tenant-header", TENANT_HEADER, "--interval", "0")
    with sidecar(folder, *arguments, *flags) as watching:
        yield watching, int(watching.listener("tap").rpartition(":")[2])


@contextmanager
def nginx(folder, *urls):
    """Yields the process and its port. It does not buffer, keeps its connections alive, and gives servers turns."""
    port = free_port()
    paths = " ".join(f"{name}_temp_path {folder};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    servers = " ".join(f"server {url.removeprefix('http://')};" for url in urls)
    config = NGINX.format(temporary_paths=paths, servers=servers, port=port)
    (folder / "nginx.conf").write_text(config)
    with running([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder / "nginx.log") as process:
        wait_for(lambda: get(f"http://127.0.0.1:{port}/v1/models"))
        yield process, port
