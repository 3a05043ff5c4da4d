"""`tokenpulse bench`: a load test."""

from typing import Any

from collector.cli.flags import command_with_settings
from collector.cli.report import rebuild


@command_with_settings
def bench(verbose: bool, **flags: Any) -> int:
    """Load-test a server and show where the time went.

    URL is the server's root, its /v1, or a full endpoint. Give --concurrency or --rate, each with one or more steps.
    """
    import logging
    import signal
    from contextlib import ExitStack
    from pathlib import Path

    from collector.base import logs
    from collector.bench.launch import default_folder, launched
    from collector.config.load_test import make_load_test
    from collector.config.resolve import resolve
    from collector.data.record import Record
    from collector.data.step import Step
    from exporters.prometheus.page import MetricsPage
    from exporters.terminal.progress import Progress
    from exporters.web.server import serving

    logs.configure(logging.DEBUG if verbose else logging.INFO)
    config = resolve("bench", flags)
    job, listen = make_load_test(config), config.layer.get("listen")
    folder = Path(config.layer.get("out")) if "out" in config.layer else default_folder()
    page, progress = MetricsPage(), Progress()
    signals: list[int] = []

    def on_progress(step: Step, warmup: bool, records: list[Record]) -> None:
        progress.update(step, warmup, records)
        for record in records if listen and not warmup else ():
            page.add_record(job.target.name, "bench", record)

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        runner.stop(f"interrupted by {signal.Signals(number).name}")
        if len(signals) > 2:  # `timeout` and terminals can deliver one twice; a third means now
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with ExitStack() as stack:
        if listen:
            logs.log.info(
                "serving %s",
                stack.enter_context(serving(listen, page.registry, setting=config.layer.origins.mention("listen"))),
            )
        runner = stack.enter_context(launched(job, folder))
        runner.on_progress, page.statuses = on_progress, runner.statuses
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        stack.callback(progress.end)
        runner.run()
    passed = rebuild(folder)
    return 128 + signals[0] if signals else int(not passed)
