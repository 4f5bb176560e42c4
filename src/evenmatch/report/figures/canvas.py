"""What all figures share: style, colours for cohorts, rate axes, and SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unicodedata import east_asian_width

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from evenmatch.report.scales import COLOURS, decades
from evenmatch.verdicts.wording import SYNTHETIC

MARKERS = "osD^vPX"
GREY = "#b5b5b5"
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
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
# In inches. A chart is as wide as a phone's page, so that its text never has to shrink.
_WIDTH, _PANEL, _LINE, _LEFT, _RIGHT, _BELOW = 3.6, 1.9, 0.17, 0.85, 0.25, 0.5
_LETTERS = 52  # of usual width, across a chart

Key = Sequence[tuple[str, str, str]]  # for each entry of a legend: its label, colour and marker


class Chart(Figure):
    """A Matplotlib figure that shows itself in a notebook."""

    def _repr_svg_(self) -> str:
        content, blank = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw text
            warnings.filterwarnings("ignore", "Matplotlib currently does not support")
            self.savefig(content, format="svg", metadata=blank)
        return content.getvalue()


@contextmanager
def chart(
    panels: int, title: str, about: str, key: Key, *, is_synthetic: bool
) -> Iterator[tuple[Chart, list[Axes]]]:
    """Panels one above another, under their title and over their legend."""
    heading = [*wrapped(title), *wrapped(about), *[SYNTHETIC] * is_synthetic]
    labels = [wrapped(label, _LETTERS - 6) or [""] for label, _, _ in key]
    columns = 1 + all(len(wrapped(label, _LETTERS // 2 - 7)) == 1 for label, _, _ in key)
    below = _LINE * (0.6 + 1.15 * -(-sum(map(len, labels)) // columns))
    height = _LINE * (len(heading) + 1) + panels * (_PANEL + _BELOW) + below
    with mpl.rc_context(_STYLE):
        figure = Chart(figsize=(_WIDTH, height))
        for row, text in enumerate(heading, 1):
            is_mark = is_synthetic and row == len(heading)
            colour = COLOURS[1] if is_mark else "black" if row <= len(wrapped(title)) else "#59636e"
            figure.text(0.01, 1 - row * _LINE / height, text, color=colour)
        bottoms = (below + _BELOW + k * (_PANEL + _BELOW) for k in reversed(range(panels)))
        across = (_WIDTH - _LEFT - _RIGHT) / _WIDTH
        grid = [
            figure.add_axes((_LEFT / _WIDTH, y / height, across, _PANEL / height)) for y in bottoms
        ]
        for axes in grid:
            axes.xaxis.set_major_locator(MaxNLocator(4))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_major_locator(MaxNLocator(5))
            axes.yaxis.set_label_coords(-0.28, 0.5)
            axes.xaxis.set_label_coords(0.5, -0.15)
        if key:
            place: Any = {
                "loc": "upper left",
                "bbox_to_anchor": (0, below / height),
                "ncols": columns,
            }
            figure.legend(_handles(key), map("\n".join, labels), **place, borderaxespad=0.1)
        yield figure, grid


@contextmanager
def sheet(
    panels: int,
    size: tuple[float, float],
    about: str,
    key: Key = (),
    *,
    is_synthetic: bool,
    **grid: Any,
) -> Iterator[tuple[Chart, list[Axes]]]:
    """Panels side by side, for a figure with a row for each cohort."""
    across = grid.pop("across", panels)
    with mpl.rc_context(_STYLE):
        figure = Chart(figsize=size, layout="constrained")
        found = figure.subplots(-(-panels // across), across, squeeze=False, **grid).ravel()
        for unused in found[panels:]:
            unused.set_axis_off()
        heading = wrapped(about + f". {SYNTHETIC}" * is_synthetic, int(_LETTERS * size[0] / _WIDTH))
        figure.suptitle("\n".join(heading), x=0.01, ha="left", fontsize=8)
        if key:
            labels = [label for label, _, _ in key]
            figure.legend(_handles(key), labels, loc="outside lower center", ncols=min(len(key), 4))
        yield figure, list(found[:panels])


def _handles(key: Key) -> list[Line2D]:
    return [Line2D([], [], color=c, marker=m or None, ls="" if m else "-") for _, c, m in key]


def wrapped(text: str, letters: int = _LETTERS) -> list[str]:
    """The whole text, in lines that fit whichever font draws it."""
    text = "".join(filter(str.isprintable, text))
    widths = [
        1.9 if east_asian_width(x) in "WF" else 1.5 if x.isupper() or x in "mw@%" or x > "~" else 1
        for x in text
    ]
    is_mixed = max(widths, default=1) > 1.5
    return textwrap.wrap(text, int(letters / (1.9 if is_mixed else np.mean(widths or 1))))


def cohort_key(names: Sequence[str], rates: np.ndarray) -> tuple[list[str], Key]:
    """A colour for each. With too many, only those with the highest and lowest rates get one."""
    if len(rates) <= len(COLOURS):
        picked = dict(enumerate(COLOURS[: len(rates)]))
    else:
        ordered = [k for k in np.argsort(rates) if np.isfinite(rates[k])]
        picked = dict(zip(dict.fromkeys([*ordered[:-4:-1], *ordered[:3]]), COLOURS, strict=False))
    key = [(names[k], colour, "") for k, colour in picked.items()]
    key += [(f"{len(names) - len(key)} others", GREY, "")] * (len(key) < len(names))
    return [picked.get(k, GREY) for k in range(len(rates))], key


def line(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, style: str = "-") -> None:
    is_muted = colour == GREY
    axes.plot(
        x, y, style, color=colour, linewidth=0.7 if is_muted else 1.5, zorder=1.5 if is_muted else 2
    )


def as_percent(axis: Any, spanning: np.ndarray | None = None) -> None:
    """With values to span, the axis is logarithmic."""
    if spanning is not None:
        (least, most), name = decades(spanning), axis.axis_name
        getattr(axis.axes, f"set_{name}scale")("log", nonpositive="mask")
        getattr(axis.axes, f"set_{name}lim")(least, most)
        count = round(np.log10(most / least))
        step = -(-count // (3 if name == "x" else 6))
        axis.set_major_locator(FixedLocator([most / 10**k for k in range(0, count + 1, step)]))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(percent_tick))
    axis.grid(visible=True)


def percent_tick(share: float, _: object = None) -> str:
    if 0 < share < 0.99e-6:
        return f"{100 * share:.0e}%"
    return np.format_float_positional(100 * share, 4, fractional=False, trim="-") + "%"
