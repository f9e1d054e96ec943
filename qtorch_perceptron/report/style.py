"""What all figures share: their class, their colours, and names as plain text."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, INK, GREY = "#0072b2", "#d55e00", "#1f2933", "#8a949e"
WIDTH = 10.0


class InlineFigure(Figure):
    """A figure that a notebook shows even though pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        content = BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def panels(count: int, *, height: float = 3.4, columns: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure of ``count`` charts, in rows of ``height`` inches."""
    rows = -(-count // columns)
    figure = InlineFigure((WIDTH, rows * height), layout="constrained")
    charts = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for chart in charts:
        chart.spines[["top", "right"]].set_visible(False)
        chart.tick_params(labelsize=8, color=GREY)
    return figure, charts


def notice(message: str) -> Figure:
    """Stands in for a figure that has nothing to show."""
    figure = InlineFigure((WIDTH, 0.6))
    figure.text(0.5, 0.5, message, ha="center", va="center", color=INK)
    return figure


def plain(name: object, limit: int = 20) -> str:
    """A name cut to ``limit`` characters, in which matplotlib finds no formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > limit:
        # Similar names tend to differ at one end or the other.
        text = f"{text[: (limit - 1) // 2]}…{text[-(limit // 2) :]}"
    return text.replace("$", r"\$")
