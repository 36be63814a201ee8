"""The README's chart: cdist's time and maximum error on real, ordinary and irregular data."""

import math
from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from ..data.inputs import InputSpec
from ..harness.definitions import TOLERANCES, WEUCLID, Job
from ..harness.runner import Measurement, Result
from ..jobs.matrices import create_matrix_job
from .text import format_error, format_seconds

OUTPUT_PATH = Path(__file__).resolve().parents[2] / "docs" / "images" / "speed.png"

ROW_COUNTS = (2003, 1997)
# Each panel's input and row counts. The last has the lowest ratio of the `matrices` suite.
INPUTS_BY_TITLE = {
    "Image patches": (InputSpec(150, "patches"), ROW_COUNTS),
    "Text embeddings": (InputSpec(384, "embeddings"), ROW_COUNTS),
    "Uniform, 0 to 1": (InputSpec(20), ROW_COUNTS),
    "Timestamps\nnear 1.7e9": (InputSpec(20, "offset"), ROW_COUNTS),
    "Tight clusters": (InputSpec(100, "tight"), ROW_COUNTS),
    "Polars, tight clusters\n36 x 2,642 rows": (
        InputSpec(1567, "tight", layout="Polars"),
        (36, 2642),
    ),
}

FIGURE_INCHES = (9, 10)
DOTS_PER_INCH = 130
WEUCLID_COLOR = "#0b6fb8"
PEER_COLOR = "#a9b0b8"
TOLERANCE_COLOR = "#444444"
# Time bars are truncated at this multiple of the median, so that the fastest remain readable.
MAX_BAR_FACTOR = 3
# The time axis extends to this multiple of the longest bar, which leaves space for its label.
LABEL_MARGIN_FACTOR = 1.2
# Error bars are clipped to this range, because a log axis cannot show 0 or inf.
ERROR_BAR_RANGE = (1e-17, 1e2)
ERROR_AXIS_RANGE = (1e-17, 1e4)
ERROR_TICKS = (1e-16, 1e-12, 1e-8, 1e-4, 1)


def create_chart_jobs() -> list[Job]:
    return [create_matrix_job(spec, *row_counts) for spec, row_counts in INPUTS_BY_TITLE.values()]


def draw_chart(results: list[Result], thread_count: int) -> None:
    """Write the chart of the results of create_chart_jobs to OUTPUT_PATH."""
    figure = Figure(figsize=FIGURE_INCHES, layout="constrained")
    grid = figure.subplots(len(results), 2, sharey="row")
    for axes, (title, (spec, _)), result in zip(
        grid, INPUTS_BY_TITLE.items(), results, strict=True
    ):
        measurements = [result.weuclid, *sorted(result.peers, key=lambda peer: peer.name.lower())]
        _draw_times(axes[0], measurements)
        _draw_errors(axes[1], measurements)
        axes[0].set_ylabel(f"{title}\n{spec.column_count} columns", fontweight="bold", fontsize=9)
        axes[0].invert_yaxis()
    grid[-1, 0].set_xlabel("Time in ms (hatched: truncated)")
    grid[-1, 1].set_xlabel("Maximum relative error (dotted: weuclid's guarantee)")
    figure.suptitle(
        f"Weighted float64 cdist, {ROW_COUNTS[0]:,} x {ROW_COUNTS[1]:,} rows unless stated,"
        f" {thread_count} thread{'s' * (thread_count > 1)}. Shorter is better."
    )
    OUTPUT_PATH.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(OUTPUT_PATH, dpi=DOTS_PER_INCH)


def _draw_times(axes: Axes, measurements: list[Measurement]) -> None:
    milliseconds = [measurement.seconds * 1e3 for measurement in measurements]
    max_length = min(max(milliseconds), MAX_BAR_FACTOR * median(milliseconds))
    lengths = [min(length, max_length) for length in milliseconds]
    labels = [format_seconds(measurement.seconds) for measurement in measurements]
    bars = _draw_bars(axes, measurements, lengths, labels)
    for bar, length in zip(bars, milliseconds, strict=True):
        if length > max_length:
            bar.set(hatch="//", edgecolor="white")
    axes.set_xlim(0, LABEL_MARGIN_FACTOR * max_length)


def _draw_errors(axes: Axes, measurements: list[Measurement]) -> None:
    axes.set(xscale="log", xlim=ERROR_AXIS_RANGE, xticks=ERROR_TICKS)
    min_length, max_length = ERROR_BAR_RANGE
    errors = [math.inf if each.error is None else each.error for each in measurements]
    lengths = [min(max(error, min_length), max_length) for error in errors]
    _draw_bars(axes, measurements, lengths, [format_error(each.error) for each in measurements])
    axes.axvline(TOLERANCES["float64"], color=TOLERANCE_COLOR, linestyle=":", linewidth=1)


def _draw_bars(
    axes: Axes, measurements: list[Measurement], lengths: list[float], labels: list[str]
) -> BarContainer:
    names = [measurement.name for measurement in measurements]
    colors = [WEUCLID_COLOR if name == WEUCLID else PEER_COLOR for name in names]
    bars = axes.barh(names, lengths, color=colors, height=0.7)
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return bars
