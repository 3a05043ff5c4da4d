"""`tokenpulse bench`: a load test."""

from typing import Any

import click

from collector.cli.flags import with_options
from collector.cli.report import rebuild
from collector.config import options


@click.command()
@with_options(options.BENCH_COMMAND)
def bench(verbose: bool, **flags: Any) -> int:
    """Load-test a server and show where the time went.

    URL is the server's root, its /v1, or a full endpoint. Give --concurrency or --rate, each with one or more steps.
    """
    import logging
    import signal
    from contextlib import ExitStack
    from pathlib import Path

    from collector.base import logs
    from collector.bench.job import DEFAULTS, make_job
    from collector.bench.launch import default_folder, launched
    from collector.bench.schedule import Step
    from collector.config.resolve import resolve
    from collector.data.record import Record
    from exporters.prometheus.page import MetricsPage
    from exporters.terminal.progress import Progress
    from exporters.web.server import serving

    logs.configure(logging.DEBUG if verbose else logging.INFO)
    config = resolve(options.BENCH_COMMAND, flags, DEFAULTS)
    job, listen = make_job(config), config.values.get("listen")
    folder = Path(config.values["out"]) if "out" in config.values else default_folder()
    page, progress = MetricsPage(), Progress()
    signals: list[int] = []

    def on_progress(step: Step, warmup: bool, records: list[Record]) -> None:
        progress.update(step, warmup, records)
        for record in records if listen and not warmup else ():
            page.observe(job.target.name, "bench", record)

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        runner.stop(f"interrupted by {signal.Signals(number).name}")
        if len(signals) > 2:  # `timeout` and terminals can deliver one twice; a third means now
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with ExitStack() as stack:
        if listen:
            logs.log.info("serving %s", stack.enter_context(serving(listen, page.registry)))
        runner = stack.enter_context(launched(job, folder))
        runner.on_progress, page.statuses = on_progress, runner.statuses
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        stack.callback(progress.end)
        runner.run()
    passed = rebuild(folder)
    return 128 + signals[0] if signals else int(not passed)
