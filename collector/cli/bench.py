"""`tokenpulse bench`: a load test."""

from typing import Any

from collector.cli.flags import command_with_settings
from collector.cli.report import rebuild


@command_with_settings(
    common="concurrency rate duration input_tokens output_tokens dataset slo search model api_key_file out config"
)
def bench(verbose: bool, **flags: Any) -> int:
    """Load-test a server and show where the time went.

    URL is the server's root, its /v1, or a full endpoint. Give --concurrency, --rate or a trace's --speed or
    --scale, each with one or more steps. With a sidecar's state folder as --dataset, its traffic is replayed, and
    --search says how many replicas that needs.

    Exits with 0 if the run passed, 1 if it failed, and 3 if it is inconclusive.

    \b
    Examples:
      tokenpulse bench http://localhost:8080 --concurrency 1,4,16 --duration 20s
      tokenpulse bench http://localhost:8080 --rate 2,4 --slo 'ttft.p99<500ms' --slo 'errors<1%'
      tokenpulse bench http://localhost:8080 --dataset STATE_DIR --search --slo 'ttft.p90<1s' --hourly-cost 2.5
    """
    import logging
    import signal
    from contextlib import ExitStack
    from pathlib import Path

    from collector.base import logs
    from collector.base.files import require_writable
    from collector.bench.launch import default_folder, launched
    from collector.cli.recorded import replay_of
    from collector.config.load_test import make_load_test
    from collector.config.resolve import resolve
    from collector.data.record import Record
    from collector.data.step import Step
    from collector.discovery.once import with_replicas
    from collector.health.catalog import CONDITIONS
    from exporters.prometheus.endpoint import MetricsEndpoint
    from exporters.terminal.progress import Progress, show_notes
    from exporters.web.server import SidecarView, serving

    logs.configure(logging.DEBUG if verbose else logging.INFO)
    config = with_replicas(resolve("bench", flags))
    test = make_load_test(config)
    listen = config.layer.get("listen")
    folder = Path(config.layer.get("out")) if "out" in config.layer else default_folder()
    copies = {kind: Path(config.layer.get(kind)) for kind in ("junit", "markdown") if kind in config.layer}
    for path in copies.values():
        require_writable(path)
    metrics = MetricsEndpoint()
    progress = Progress()
    signals: list[int] = []

    def on_progress(step: Step, warmup: bool, records: list[Record]) -> None:
        progress.update(step, warmup, records, coordinator.seconds_left)
        if listen and not warmup:
            for record in records:
                metrics.add_record(test.target.name, "bench", record)

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        coordinator.stop(f"interrupted by {signal.Signals(number).name}")
        if len(signals) > 2:  # `timeout` and terminals can deliver a signal twice, so only a third ends us at once.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with ExitStack() as stack:
        if listen:
            setting = config.layer.origins.mention("listen")
            view = SidecarView(statuses=lambda: metrics.statuses(), conditions=CONDITIONS)
            address = stack.enter_context(serving(listen, metrics.registry, view, setting))
            logs.log.info("serving %s", address)
        replay = stack.enter_context(replay_of(test, config.layer))
        coordinator = stack.enter_context(launched(test, folder, replay))
        coordinator.on_progress = on_progress
        metrics.statuses = coordinator.statuses
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        show_notes(coordinator.workload_notes)
        stack.callback(progress.end)
        coordinator.run()
    exit_code = rebuild(folder, junit=copies.get("junit"), markdown=copies.get("markdown"))
    return 128 + signals[0] if signals else exit_code
