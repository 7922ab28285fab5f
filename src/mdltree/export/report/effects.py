"""The effect plots of a model tree: the sum of one feature's terms, as a function of its value.

Terms below a split apply only to some rows, so each node with terms on the feature has its own curve.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import cycle
from typing import Any, NamedTuple

from mdltree.data.schema import Column, ColumnType, from_microseconds, to_microseconds
from mdltree.export.colors import NEUTRAL, QUALITATIVE_COLORS, Palette
from mdltree.export.svg.markup import draw_rectangle, draw_text, draw_tooltip, format_element
from mdltree.export.svg.text_metrics import FONT_FAMILY, SECONDARY_STYLE, TextLine, wrap_text
from mdltree.model.diagnostics import compute_importances
from mdltree.model.domains import Domain, Path, make_full_domain
from mdltree.model.formatting import format_estimate, format_name, format_rounded, format_rule
from mdltree.model.paths import compute_edges
from mdltree.model.scores import compute_equations
from mdltree.model.term_text import get_score_sign
from mdltree.model.terms import Term
from mdltree.model.tree import ROOT, Tree

_MAX_PLOTS = 60
_WIDTH, _HEIGHT = 360, 196
_LEFT, _TOP, _BOTTOM = 50, 10, 150  # Of the plot area.
_MISSING_SLOT_WIDTH = 56
_MAX_SLOTS = 12
# The margin of a plot can extend past the range of datetime.
_MIN_DATE, _MAX_DATE = to_microseconds(date.min), to_microseconds(date.max)


class EffectPlot(NamedTuple):
    name: str
    subtitle: str
    svg: str
    legend: list[tuple[str, str]]  # The color and the label of each curve.


class _Curve(NamedTuple):
    label: str
    color: str
    terms: list[Term]
    score_index: int
    domain: Domain  # The values that can reach the curve's node.
    sign: int = 1

    def evaluate_value(self, value: Any) -> float | None:
        if not self.domain.contains(value):
            return None
        return self.sign * sum(
            term.coefficients[self.score_index] * term.evaluate_value(value) for term in self.terms
        )


class _Samples(NamedTuple):
    """The points of one plot."""

    column: Column
    subtitle: str
    curves: list[_Curve]
    numbers: list[float]  # The positions on the continuous axis. The curves are linear between them.
    slots: list[tuple[str, Any]]  # The label and a value of each group of discrete values.

    def decode_number(self, number: float) -> Any:
        if self.column.kind is not ColumnType.DATE:
            return number
        return from_microseconds(min(max(number, _MIN_DATE), _MAX_DATE))

    def list_amounts(self) -> list[float]:
        values = [*map(self.decode_number, self.numbers), *(value for _, value in self.slots)]
        return [curve.evaluate_value(value) or 0.0 for curve in self.curves for value in values]


def build_effect_plots(tree: Tree) -> list[EffectPlot]:
    """Return the plots by descending importance, all with the same vertical axis."""
    if not tree.is_model_tree:
        return []
    all_samples = list(_iter_samples(tree))[:_MAX_PLOTS]
    amounts = [0.0, *(amount for samples in all_samples for amount in samples.list_amounts())]
    limits = min(amounts), max(amounts)
    return [
        EffectPlot(
            format_name(samples.column.name),
            samples.subtitle,
            _draw_plot(samples, *limits),
            [(curve.color, curve.label) for curve in samples.curves],
        )
        for samples in all_samples
    ]


def _iter_samples(tree: Tree) -> Iterator[_Samples]:
    """Yield a plot for each feature, or with a score for each class, for each node of each feature."""
    equations, importances = compute_equations(tree), compute_importances(tree)
    paths: dict[int, Path] = {ROOT: {}}
    paths |= {
        edge.node: edge.path for edges in compute_edges(tree).values() for edge in edges if edge.condition
    }
    class_colors = Palette(tree).class_colors
    for column in sorted(tree.tested_columns, key=lambda column: -importances[column.name]):
        node_ids = [
            node_id
            for node_id, node in tree.nodes.items()
            if any(term.column == column.name for term in node.terms)
        ]
        curves = []
        for node_id, color in zip(node_ids, cycle(QUALITATIVE_COLORS), strict=False):
            terms = [term for term in equations[node_id].terms if term.column == column.name]
            label = f"node {node_id}: {format_rule(paths[node_id])}"
            if node_id == ROOT:
                label = "all rows" if len(node_ids) == 1 else "all other rows"
            domain = paths[node_id].get(column.name, make_full_domain(column))
            if tree.n_scores == 1:
                curves.append(_Curve(label, color, terms, 0, domain, get_score_sign(tree)))
                continue
            indices = [
                index for index in range(tree.n_scores) if any(term.coefficients[index] for term in terms)
            ]
            colors = [class_colors[index] for index in indices] if class_colors else cycle(QUALITATIVE_COLORS)
            class_curves = [
                _Curve(format_name(tree.classes[index]), class_color, terms, index, domain)
                for index, class_color in zip(indices, colors, strict=False)
            ]
            yield _sample_curves(column, label, class_curves)
        if curves:
            yield _sample_curves(column, "", curves)


def _sample_curves(column: Column, subtitle: str, curves: list[_Curve]) -> _Samples:
    slots: list[tuple[str, Any]] = [("missing", None)] if column.missing_count else []
    if column.is_categorical:
        groups: dict[tuple[float | None, ...], list[Any]] = {}
        for category in column.levels:
            groups.setdefault(tuple(curve.evaluate_value(category) for curve in curves), []).append(category)
        slots[:0] = [(", ".join(map(format_name, group)), group[0]) for group in groups.values()][:_MAX_SLOTS]
        return _Samples(column, subtitle, curves, [], slots)

    points = {point for curve in curves for term in curve.terms for point in term.list_breakpoints(column)}
    points.update(point for curve in curves for point in curve.domain.list_breakpoints())
    points = set(filter(math.isfinite, points))
    is_date = column.kind is ColumnType.DATE
    if not points:
        return _Samples(
            column,
            subtitle,
            curves,
            [],
            [("present", from_microseconds(0) if is_date else 0.0), ("missing", None)],
        )
    low, high = min(points), max(points)
    margin = high / 12 - low / 12 or (86_400e6 if is_date else abs(high) / 12 or 1)
    successors = (point + 2 if is_date else math.nextafter(point, math.inf) for point in points)
    numbers = filter(math.isfinite, {low - margin, *points, *successors, high + margin})
    return _Samples(column, subtitle, curves, sorted(numbers), slots)


def _draw_plot(samples: _Samples, low: float, high: float) -> str:
    def scale_y(amount: float) -> float:
        return _BOTTOM - (amount - low) / (high - low or 1) * (_BOTTOM - _TOP)

    markup = ""
    for tick in choose_ticks(low, high):
        line = TextLine(format_rounded(tick), SECONDARY_STYLE)
        markup += draw_rectangle(_LEFT, scale_y(tick), _WIDTH - _LEFT, 1, "#e6eaf0" if tick else NEUTRAL)
        markup += draw_text([line], _LEFT - 5, scale_y(tick) - line.height / 2, text_anchor="end")
    slots_left = _WIDTH - _MISSING_SLOT_WIDTH * len(samples.slots) if samples.numbers else _LEFT
    if samples.numbers:
        markup += _draw_lines(samples, slots_left - 8, scale_y)
    for index, (label, value) in enumerate(samples.slots):
        width = (_WIDTH - slots_left) / len(samples.slots)
        markup += _draw_slot(samples.curves, label, value, slots_left + width * (index + 0.5), width, scale_y)
    attributes = {"font_family": FONT_FAMILY, "aria_label": f"Effect of {format_name(samples.column.name)}"}
    return format_element("svg", markup, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", **attributes)


def choose_ticks(low: float, high: float) -> list[float]:
    """Return up to seven multiples of a round step between `low` and `high`."""
    min_step = high / 6.5 - low / 6.5
    if min_step < 1e-300:
        return [low]
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10, 20) if magnitude * factor >= min_step)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _draw_lines(samples: _Samples, right: float, scale_y: Callable[[float], float]) -> str:
    column, low, high = samples.column, samples.numbers[0], samples.numbers[-1]

    def scale_x(number: float) -> float:
        return _LEFT + (number / 2 - low / 2) / (high / 2 - low / 2 or 1) * (right - _LEFT)

    # A lone threshold is labeled itself, because nothing is known about the range around it.
    inner = samples.numbers[1:-1] or samples.numbers
    if len(inner) <= 2:
        ticks = inner[:1]
    elif column.kind is ColumnType.DATE or column.is_clock:
        ticks = [inner[0], inner[0] / 2 + inner[-1] / 2, inner[-1]]
    else:
        ticks = choose_ticks(low, high)
    markup = ""
    for tick in ticks:
        line = TextLine(format_estimate(column, tick, (high - low) / 4), SECONDARY_STYLE)
        markup += draw_rectangle(scale_x(tick), _BOTTOM + 3, 1, 6, NEUTRAL)
        markup += draw_text([line], scale_x(tick), _BOTTOM + 8, text_anchor="middle")
    for curve in samples.curves:
        amounts = (
            (number, curve.evaluate_value(samples.decode_number(number))) for number in samples.numbers
        )
        points = " ".join(f"{scale_x(x):.1f},{scale_y(y):.1f}" for x, y in amounts if y is not None)
        markup += format_element(
            "polyline",
            draw_tooltip(curve.label),
            points=points,
            fill="none",
            stroke=curve.color,
            stroke_width=2.2,
        )
    return markup


def _draw_slot(
    curves: Sequence[_Curve],
    label: str,
    value: Any,
    center: float,
    width: float,
    scale_y: Callable[[float], float],
) -> str:
    """Draw a bar for each curve at one discrete value."""
    lines = wrap_text(label, SECONDARY_STYLE, width - 4, max_lines=2)
    markup = draw_tooltip(label) + draw_text(lines, center, _BOTTOM + 8, text_anchor="middle")
    bar_width = min(24, 0.7 * width / max(len(curves), 1))
    for index, curve in enumerate(curves):
        if (amount := curve.evaluate_value(value)) is not None:
            left, height = center + bar_width * (index - len(curves) / 2), abs(scale_y(amount) - scale_y(0))
            markup += draw_rectangle(left, scale_y(amount / 2), bar_width, max(height, 2), curve.color)
    return format_element("g", markup)
