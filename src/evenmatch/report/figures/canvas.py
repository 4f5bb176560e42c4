"""What all figures share: style, colours for cohorts, rate axes, and SVG."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from evenmatch.verdicts.wording import SYNTHETIC

# Okabe and Ito's colours, which stay apart under colour blindness. Yellow is too pale for lines.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^vPX"
GREY = "#b5b5b5"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evenmatch",
    "text.parse_math": False,  # a label with $ in it is text
}
_LONGEST_LABEL = 32


class Chart(Figure):
    """A Matplotlib figure that shows itself in a notebook."""

    def _repr_svg_(self) -> str:
        content = io.StringIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # the browser's fonts draw the text
            self.savefig(
                content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        return content.getvalue()


@contextmanager
def chart(
    panels: int,
    size: tuple[float, float],
    *,
    across: int = 3,
    is_synthetic: bool = False,
    **sharing: Any,
) -> Iterator[tuple[Chart, list[Axes]]]:
    with mpl.rc_context(_STYLE):
        figure = Chart(figsize=size, layout="constrained")
        grid = figure.subplots(
            -(-panels // across), min(panels, across), squeeze=False, **sharing
        ).ravel()
        for unused in grid[panels:]:
            unused.set_axis_off()
        if is_synthetic:
            figure.suptitle(SYNTHETIC, x=0.995, ha="right", fontsize=8, color=COLOURS[1])
        yield figure, list(grid[:panels])


def short(names: Sequence[str]) -> list[str]:
    printable = ("".join(filter(str.isprintable, name)) for name in names)
    return [
        n if len(n) <= _LONGEST_LABEL else f"{n[:15]}\N{HORIZONTAL ELLIPSIS}{n[-16:]}"
        for n in printable
    ]


def cohort_colours(rates: np.ndarray) -> list[str]:
    """A colour for each. With too many, only those with the highest and lowest rates get one."""
    if len(rates) <= len(COLOURS):
        return list(COLOURS[: len(rates)])
    ordered = [k for k in np.argsort(rates) if np.isfinite(rates[k])]
    picked = dict(zip(dict.fromkeys([*ordered[:-4:-1], *ordered[:3]]), COLOURS, strict=False))
    return [picked.get(k, GREY) for k in range(len(rates))]


def line(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, style: str = "-") -> None:
    is_muted = colour == GREY
    axes.plot(
        x, y, style, color=colour, linewidth=0.7 if is_muted else 1.5, zorder=1.5 if is_muted else 2
    )


def legend(figure: Figure, names: Sequence[str], colours: Sequence[str], markers: str = "") -> None:
    shown = [k for k, colour in enumerate(colours) if colour != GREY]
    handles = [
        Line2D([], [], color=colours[k], marker=markers[k] if markers else None) for k in shown
    ]
    labels = short([names[k] for k in shown])
    if muted := len(names) - len(shown):
        handles, labels = [*handles, Line2D([], [], color=GREY)], [*labels, f"{muted} others"]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 4))


def as_percent(axis: Any, *, is_log: bool = False) -> None:
    if is_log:
        getattr(axis.axes, f"set_{axis.axis_name}scale")("log", nonpositive="mask")
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(percent_tick))
    axis.grid(visible=True)


def percent_tick(share: float, _: object = None) -> str:
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"


def decades(values: np.ndarray) -> tuple[float, float]:
    """Whole powers of ten around the values that a log axis can show."""
    shown = values[values > 0]
    if not len(shown):
        return 1e-3, 1.0
    low, high = np.floor(np.log10(shown.min())), np.ceil(np.log10(shown.max()))
    return 10 ** min(low, high - 1), 10**high


def dots(axes: Axes, variants: np.ndarray) -> None:
    """Draw (variant, 3, cohort) values, low ends and high ends, a row for each cohort."""
    for k, (value, low, high) in enumerate(variants):
        rows = np.arange(len(value)) + 0.7 * ((k + 0.5) / len(variants) - 0.5)
        axes.hlines(rows, low, high, color=COLOURS[k], linewidth=1.2)
        axes.plot(value, rows, MARKERS[k], color=COLOURS[k], markersize=4, clip_on=False)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), short(names))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
