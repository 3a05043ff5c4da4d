"""`tokenpulse compare`: did the second run regress?"""

from pathlib import Path

import click

from collector.cli.types import RATIO


@click.command()
@click.argument("first", metavar="A", type=Path)
@click.argument("second", metavar="B", type=Path)
@click.option("--tolerance", type=RATIO, default="5%", envvar="TOKENPULSE_TOLERANCE", help="Change to allow. [5%]")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON instead.")
def compare(first: Path, second: Path, tolerance: float, as_json: bool) -> int:
    """Compare two stored runs.

    Exits with 1 if B is worse than A by more than the tolerance, with 95% confidence.
    """
    import msgspec
    from rich.console import Console

    from collector.base.errors import ConfigError
    from collector.base.redact import printable
    from collector.results.compare import compare_runs
    from collector.results.stored_run import open_run
    from exporters.terminal.summary import show_comparison

    runs = open_run(first), open_run(second)
    comparison = compare_runs(*runs, tolerance)
    for warning in comparison.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(comparison)))
    else:
        show_comparison(comparison, Console(highlight=False))
    if not comparison.regressed and any(run.summary.partial for run in runs):
        raise ConfigError("a partial run cannot show that nothing regressed; repeat it to its end")
    return 1 if comparison.regressed else 0
