"""Draw a dashboard from a Prometheus, with each panel at its grid position: `python -m tests.dashboards.preview`."""

import io
import time

import click
from matplotlib.figure import Figure
from PIL import Image

from tests.dashboards.drawing import PAGE, Box, draw
from tests.dashboards.reading import BOARDS, View

WIDTH, ROW, GAP, BANNER = 1600, 38, 8, 40
NOTICE = "Preview drawn with matplotlib from simulator data. This is not Grafana."


def picture(name, view):
    board = BOARDS[name]
    rows = max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in board["panels"])
    figure = Figure((WIDTH / 100, (BANNER + rows * ROW + GAP) / 100), 100, facecolor=PAGE)
    Box(figure, 0, 0, WIDTH, BANNER).say(f"{board['title']}   |   {NOTICE}", 14, "#3d3d1f", "white")
    column = (WIDTH - GAP) / 24
    for panel in board["panels"]:
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        draw(Box(figure, GAP + x * column, BANNER + GAP + y * ROW, w * column - GAP, h * ROW - GAP), panel, view)
    figure.savefig(png := io.BytesIO())
    return Image.open(png).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)


@click.command(help=__doc__)
@click.argument("prometheus_url")
@click.argument("board", type=click.Choice(list(BOARDS)))
@click.argument("png")
@click.option("--target", default=".+", help="The Target menu, as a regular expression.")
@click.option("--minutes", default=15.0, help="Length of the time range.")
@click.option("--end", type=int, help="End of the time range, in Unix seconds. [now]")
def main(prometheus_url, board, png, target, minutes, end):
    end = end or int(time.time())
    window = 20 if board == "bench" else 60
    view = View(prometheus_url, end - minutes * 60, end, window / 4, window, {"target": target})
    picture(board, view).save(png, optimize=True)


if __name__ == "__main__":
    main()
