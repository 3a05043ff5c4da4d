"""`tokenpulse run`: the sidecar."""

import signal
import sys
from typing import Any

import click

from collector.cli.flags import command_with_settings


@command_with_settings(common="config listen notify tap slo interval model api_key_file state_dir check_config")
@click.option("--check-config", is_flag=True, help="Check the settings and the files that they name, then exit.")
@click.option("--test-notify", is_flag=True, help="Send a test message to each --notify URL, then exit.")
def run(check_config: bool, test_notify: bool, verbose: bool, **flags: Any) -> int:
    """Watch a server, and serve a web UI and Prometheus metrics.

    URL is the server's root, its /v1, or a full endpoint. Several targets go in a --config file, which SIGHUP reloads.
    With --dns-sd or --file-sd, replicas are followed as they come and go.

    \b
    Examples:
      tokenpulse run http://localhost:8080
      tokenpulse run http://localhost:8080 --notify https://hooks.slack.com/services/T000/B000/XXXX
      tokenpulse run http://localhost:8080 --tap 8081 --tenant-header X-Team --slo 'ttft.p99<500ms'
      tokenpulse run --config tokenpulse.yml --check-config
    """
    # These come before the slow imports, so that an early signal does not kill the process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    import logging

    from collector.base import logs
    from collector.cli import keeping, tracing
    from collector.cli.watching import watch
    from collector.config.resolve import Config, resolve
    from collector.discovery.once import checked_names
    from collector.sidecar.supervisor import Supervisor

    logs.configure(logging.DEBUG if verbose else logging.INFO)

    def read_config() -> Config:
        config = resolve("run", flags)
        for origin in config.unused:
            logs.log.warning("%s is a setting of 'bench', and 'run' ignores it", origin.mention())
        return config

    config = read_config()
    supervisor = Supervisor(config.targets, config.setting("drain_for"))
    keeping.check_state_settings(config, must_be_writable=check_config)
    receivers = keeping.receivers_in(config)
    traces_to = tracing.destination_in(config)
    if check_config:
        click.echo(f"The settings are valid. Targets: {', '.join(checked_names(config)) or 'none in this shard'}")
    if test_notify:
        return keeping.send_test(config, receivers)
    if not check_config:
        watch(config, supervisor, receivers, read_config, traces_to)
    return 0
