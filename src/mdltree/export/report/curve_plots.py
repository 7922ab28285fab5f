"""The plots of an evaluation: ROC, gains and calibration, or actual against predicted values."""

import math
from collections.abc import Callable, Sequence

from mdltree.evaluation.curves import CalibrationBin
from mdltree.evaluation.results import ClassificationEvaluation, Evaluation
from mdltree.export.colors import NEUTRAL, QUALITATIVE_COLORS, Palette
from mdltree.export.report.effects import EffectPlot, choose_ticks
from mdltree.export.svg.markup import draw_rectangle, draw_text, draw_tooltip, format_element
from mdltree.export.svg.text_metrics import FONT_FAMILY, SECONDARY_STYLE, TextLine
from mdltree.model.formatting import format_name, format_rounded
from mdltree.model.tree import Tree

_LEFT, _TOP, _SIZE = 72, 10, 280  # Of the square plot area.
_GRID_COLOR = "#e1e6ed"
_MARK_COLOR = "#1c2430"

type _Points = Sequence[tuple[float, float]]


class _Axes:
    """Two axes with one scale, and their diagonal."""

    def __init__(self, x_label: str, y_label: str, low: float = 0, high: float = 1, is_rate: bool = True):
        self.low, self.span = low, high - low or 1
        self.format_value: Callable[[float], str] = (
            (lambda value: f"{100 * value:.3g}%")
            if is_rate
            else lambda value: format_rounded(value, self.span)
        )
        self.markup, bottom = "", _TOP + _SIZE
        ticks = choose_ticks(low, low + self.span)
        for index, tick in enumerate(ticks):
            x, y = self.scale_point(tick, tick)
            line = TextLine(self.format_value(tick), SECONDARY_STYLE)
            self.markup += draw_rectangle(_LEFT, y, _SIZE, 1, _GRID_COLOR)
            self.markup += draw_rectangle(x, _TOP + _SIZE / 2, 1, _SIZE, _GRID_COLOR)
            self.markup += draw_text([line], _LEFT - 6, y - 7, text_anchor="end")
            if index % 2 == 0 or len(self.format_value(ticks[-1])) <= 5:
                self.markup += draw_text([line], x, bottom + 5, text_anchor="middle")
        x_line, y_line = TextLine(x_label, SECONDARY_STYLE), TextLine(y_label, SECONDARY_STYLE)
        self.markup += draw_text([x_line], _LEFT + _SIZE / 2, bottom + 24, text_anchor="middle")
        self.markup += draw_text(
            [y_line], -_TOP - _SIZE / 2, 2, text_anchor="middle", transform="rotate(-90)"
        )
        self.add_line([(low, low), (low + self.span,) * 2], NEUTRAL, stroke_dasharray="4 4")

    def scale_point(self, x: float, y: float) -> tuple[float, float]:
        x, y = (min(max((value - self.low) / self.span, 0), 1) * _SIZE for value in (x, y))
        return _LEFT + x, _TOP + _SIZE - y

    def add_line(self, points: _Points, color: str, **attributes: str) -> None:
        text = " ".join("{:.1f},{:.1f}".format(*self.scale_point(*point)) for point in points)
        self.markup += format_element(
            "polyline", points=text, fill="none", stroke=color, stroke_width=2, **attributes
        )

    def add_point(self, x: float, y: float, color: str) -> None:
        tooltip = draw_tooltip(f"{self.format_value(x)}, {self.format_value(y)}")
        x, y = self.scale_point(x, y)
        self.markup += format_element("circle", tooltip, cx=x, cy=y, r=4, fill=color)

    def build_plot(self, name: str, subtitle: str, legend: list[tuple[str, str]]) -> EffectPlot:
        view_box = f"0 0 {_LEFT + _SIZE + 28} {_TOP + _SIZE + 44}"
        svg = format_element(
            "svg", self.markup, viewBox=view_box, role="img", font_family=FONT_FAMILY, aria_label=name
        )
        return EffectPlot(name, subtitle, svg, legend)


def build_curve_plots(tree: Tree, evaluation: Evaluation) -> list[EffectPlot]:
    bins = evaluation.calibration
    if not isinstance(evaluation, ClassificationEvaluation):
        return _plot_calibration("Actual against predicted", "", bins, is_rate=False)
    colors = Palette(tree).class_colors
    if evaluation.pos_label is None:
        calibration = _plot_calibration("Calibration", "of the most probable class", bins, is_rate=True)
        if not colors:  # Too many curves to distinguish.
            return calibration
        roc, legend = _Axes("1 - specificity", "sensitivity"), []
        for metrics, color, curve in zip(evaluation.classes, colors, evaluation.curves, strict=False):
            if curve:
                roc.add_line(
                    [(point.false_positive_rate, point.true_positive_rate) for point in curve], color
                )
                legend.append((color, f"{format_name(metrics.level)}: AUC {metrics.auc:.3f}"))
        return [roc.build_plot("ROC", "each class against the rest", legend), *calibration]

    name, positive = format_name(evaluation.pos_label), tree.classes.index(evaluation.pos_label)
    calibration = _plot_calibration("Calibration", f"rate of {name}", bins, is_rate=True)
    curve, color = evaluation.curves[positive], colors[positive]
    if not curve or evaluation.sensitivity is None or evaluation.specificity is None:
        return calibration
    roc, gains = (
        _Axes("1 - specificity", "sensitivity"),
        _Axes("rows, by descending score", "positives captured"),
    )
    roc.add_line([(point.false_positive_rate, point.true_positive_rate) for point in curve], color)
    roc.add_point(1 - evaluation.specificity, evaluation.sensitivity, _MARK_COLOR)
    gains.add_line([(0, 0), (evaluation.classes[positive].n_rows / evaluation.n_rows, 1), (1, 1)], NEUTRAL)
    gains.add_line([(point.row_fraction, point.true_positive_rate) for point in curve], color)
    return [
        roc.build_plot("ROC", f"AUC {evaluation.auc:.3f}", [(_MARK_COLOR, "the tree's predictions")]),
        gains.build_plot("Gains", name, [(color, "tree"), (NEUTRAL, "perfect; dashed is chance")]),
        *calibration,
    ]


def _plot_calibration(
    name: str, subtitle: str, bins: Sequence[CalibrationBin], is_rate: bool
) -> list[EffectPlot]:
    """The axes cover only the bins, so that the rates of a rare class fill the plot."""
    values = [value for item in bins for value in (*item[:2], *item.interval) if math.isfinite(value)]
    if not values or not math.isfinite(span := max(values) - min(values)):
        return []
    low, high = min(values) - span / 20, max(values) + span / 20
    if is_rate:
        low, high = max(low, 0), min(high, 1)
    axes = _Axes("mean prediction", "observed rate" if is_rate else "actual mean", low, high, is_rate)
    for predicted, observed, interval in bins:
        axes.add_line([(predicted, bound) for bound in interval], NEUTRAL)
        axes.add_point(predicted, observed, QUALITATIVE_COLORS[0])
    legend = [(QUALITATIVE_COLORS[0], "deciles of the prediction"), (NEUTRAL, "95% confidence interval")]
    return [axes.build_plot(name, subtitle, legend)]
