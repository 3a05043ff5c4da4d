"""`tokenpulse compare`: did the second run regress?"""

from pathlib import Path

import click

from collector.cli.types import RATIO

_EXIT_CODES = {"pass": 0, "regression": 1, "inconclusive": 3}


@click.command()
@click.argument("first", metavar="A", type=Path)
@click.argument("second", metavar="B", type=Path)
@click.option("--tolerance", type=RATIO, default="5%", envvar="TOKENPULSE_TOLERANCE", help="Change to allow. [5%]")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON instead.")
@click.option("--out", type=Path, metavar="FILE", help="Also write both runs side by side, as one HTML file.")
@click.option("--junit", type=Path, metavar="FILE", help="Also write the verdicts here, as JUnit XML.")
@click.option("--markdown", type=Path, metavar="FILE", help="Also write the comparison here, as Markdown.")
def compare(
    first: Path,
    second: Path,
    tolerance: float,
    as_json: bool,
    out: Path | None,
    junit: Path | None,
    markdown: Path | None,
) -> int:
    """Compare two stored runs.

    Exits with 1 if B is worse than A by more than the tolerance, with 0 if that is ruled out, and with 3 if it is left
    open. It then says what to change, such as how long to run.

    \b
    Examples:
      tokenpulse compare before after
      tokenpulse compare before after --tolerance 10% --out comparison.html
    """
    import msgspec
    from rich.console import Console

    from collector.base.errors import ConfigError
    from collector.base.files import write_output
    from collector.base.redact import printable
    from collector.results.compare import compare_runs
    from collector.results.stored_run import open_run
    from exporters.report.comparison import as_html, as_markdown
    from exporters.report.junit import of_comparison
    from exporters.terminal.summary import show_comparison

    runs = open_run(first), open_run(second)
    comparison = compare_runs(*runs, tolerance)
    if out:
        write_output(out, as_html(comparison, *runs))
    if junit:
        write_output(junit, of_comparison(comparison))
    if markdown:
        write_output(markdown, as_markdown(comparison))
    for warning in comparison.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(comparison)))
    else:
        show_comparison(comparison, Console(highlight=False))
    if not comparison.regressed and comparison.partial:
        raise ConfigError("a partial run cannot show that nothing regressed; repeat it to its end")
    return _EXIT_CODES[comparison.verdict]
