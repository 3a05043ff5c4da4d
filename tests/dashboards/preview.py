"""Draw a dashboard for some of the tests' modelled targets: `python -m tests.dashboards.preview`."""

import io
import tempfile
from pathlib import Path

import click
from matplotlib.figure import Figure
from PIL import Image

from tests.dashboards.drawing import PAGE, Box, draw
from tests.dashboards.history import history
from tests.dashboards.reading import BOARDS

WIDTH, ROW, GAP, BANNER = 1600, 38, 8, 40
NOTICE = "Preview drawn with matplotlib from a modelled server. This is not Grafana."


def picture(name, view):
    board = BOARDS[name]
    rows = max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in board["panels"])
    figure = Figure((WIDTH / 100, (BANNER + rows * ROW + GAP) / 100), 100, facecolor=PAGE)
    Box(figure, 0, 0, WIDTH, BANNER).say(f"{board['title']}   |   {NOTICE}", 14, "#3d3d1f", "white")
    marks = view.marks(name)
    column = (WIDTH - GAP) / 24
    for panel in board["panels"]:
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        draw(Box(figure, GAP + x * column, BANNER + GAP + y * ROW, w * column - GAP, h * ROW - GAP), panel, view, marks)
    figure.savefig(png := io.BytesIO())
    return Image.open(png).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)


@click.command(help=__doc__)
@click.argument("board", type=click.Choice(list(BOARDS)))
@click.argument("target")
@click.argument("png")
def main(board, target, png):
    with tempfile.TemporaryDirectory() as folder, history(Path(folder)) as past:
        picture(board, past.view(job="tokenpulse|bench", target=target)).save(png, optimize=True)


if __name__ == "__main__":
    main()
