"""What to run after `init`. Every line that is not a shell command is a shell comment."""

import ipaddress
import shlex
import shutil
from pathlib import Path

from collector.config.address import Address
from collector.stack.locations import Locations, base_url, prefix


def next_steps(folder: Path, locations: Locations, has_destination: bool) -> str:
    """Return the commands that start the stack in `folder`, an absolute path, from any working directory."""
    steps = [
        _sidecar(folder, locations),
        _prometheus(folder, locations.prometheus),
        _alertmanager(folder, locations.alertmanager, has_destination),
        _grafana(folder, locations),
    ]
    return "\n\n".join(steps)


def _sidecar(folder: Path, locations: Locations) -> str:
    listen = _listen_address(locations.sidecar, 10108)
    command = ["tokenpulse", "run", base_url(locations.server), "--listen", listen, "--state-dir", "data/sidecar"]
    if locations.sidecar.host != "localhost" or _is_proxied(locations.sidecar):
        command += ["--external-url", base_url(locations.sidecar)]
    return _step("The sidecar", locations.sidecar, listen, folder, command)


def _prometheus(folder: Path, address: Address) -> str:
    listen = _listen_address(address, 9090)
    command = [
        "prometheus",
        "--config.file=prometheus/prometheus.yml",
        "--storage.tsdb.path=data/prometheus",
        "--storage.tsdb.retention.time=31d",  # An objective's error budget covers 30 days.
        *_web_flags(address, listen),
    ]
    return _step("Prometheus", address, listen, folder, command)


def _alertmanager(folder: Path, address: Address, has_destination: bool) -> str:
    listen = _listen_address(address, 9093)
    debian_name = "prometheus-alertmanager"
    command = [
        debian_name if shutil.which(debian_name) else "alertmanager",
        "--config.file=alertmanager/alertmanager.yml",
        "--storage.path=data/alertmanager",
        "--cluster.listen-address=",
        *_web_flags(address, listen),
    ]
    warning = "# Alertmanager sends nothing until the receivers in alertmanager/alertmanager.yml have a destination."
    step = _step("Alertmanager", address, listen, folder, command)
    return step if has_destination else f"{step}\n{warning}"


def _grafana(folder: Path, locations: Locations) -> str:
    """How Grafana is started depends on how it was installed, so this gives only its files or its setting."""
    provisioning = shlex.quote(str(folder / "grafana/provisioning"))
    existing = (
        f"# Grafana, at {base_url(locations.grafana)}/d/tokenpulse-overview\n"
        f"# If you already run one, copy what is in {provisioning} into its provisioning folder, and restart it."
    )
    if locations.datasource:
        return existing
    return (
        f"{existing}\n"
        "# Start only a new one with this in its environment. One in use would lose its provisioned dashboards.\n"
        f"export GF_PATHS_PROVISIONING={provisioning}"
    )


def _step(title: str, address: Address, listen: str, folder: Path, command: list[str]) -> str:
    """Paths are relative to the folder, because Prometheus reads the path to its rules as a glob pattern."""
    comment = f"# {title}, at {base_url(address)}"
    if _is_proxied(address):
        comment += f", which your proxy must forward to http://{listen}/"
    return f"{comment}\ncd {shlex.quote(str(folder))} && {shlex.join(command)}"


def _web_flags(address: Address, listen: str) -> list[str]:
    flags = [f"--web.listen-address={listen}", f"--web.external-url={base_url(address)}"]
    if prefix(address):
        flags.append("--web.route-prefix=/")
    return flags


def _is_proxied(address: Address) -> bool:
    """None of the commands serves TLS, a path prefix or a privileged port itself."""
    return address.scheme == "https" or bool(prefix(address)) or address.port < 1024


def _listen_address(address: Address, usual_port: int) -> str:
    """Return where to listen so as to be reached at `address`. That is loopback unless the URL needs more."""
    if _is_proxied(address):
        return f"127.0.0.1:{usual_port}"
    if address.host == "localhost":
        return f"127.0.0.1:{address.port}"
    try:
        ipaddress.ip_address(address.host)
    except ValueError:
        return f":{address.port}"
    return address.label
