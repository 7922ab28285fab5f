"""SVG elements as strings. They use no style sheet, which would also apply to the notebook around them."""

from collections.abc import Sequence
from html import escape

from mdltree.export.svg.text_metrics import TextLine


def format_element(tag: str, content: str = "", /, **attributes: float | str) -> str:
    """`content` is markup and is not escaped. `stroke_width=2` gives `stroke-width="2"`."""
    opening = tag
    for name, value in attributes.items():
        text = escape(value) if isinstance(value, str) else _format_length(value)
        opening += f' {name.replace("_", "-")}="{text}"'
    return f"<{opening}>{content}</{tag}>" if content else f"<{opening}/>"


def draw_tooltip(text: str) -> str:
    return format_element("title", escape(text, quote=False))


def draw_text(lines: Sequence[TextLine], x: float, top: float, **attributes: float | str) -> str:
    elements = []
    for line in lines:
        style: dict[str, float | str] = {"font_size": line.style.size, "fill": line.style.color}
        if line.style.bold:
            style["font_weight"] = "bold"
        style |= attributes
        if line.has_exact_width:
            # A fallback font with other metrics is scaled to the width that the layout reserved.
            style |= {"textLength": line.width, "lengthAdjust": "spacingAndGlyphs"}
        baseline = top + line.style.size * 0.96
        elements.append(format_element("text", escape(line.text, quote=False), x=x, y=baseline, **style))
        top += line.height
    return "".join(elements)


def draw_rectangle(
    left: float, center_y: float, width: float, height: float, fill: str, **attributes: float | str
) -> str:
    top = center_y - height / 2
    return format_element("rect", x=left, y=top, width=width, height=height, fill=fill, **attributes)


def draw_band(
    x_coordinates: tuple[float, float, float],
    source_top: float,
    target_top: float,
    thickness: float,
    **attributes: float | str,
) -> str:
    """Draw a band that curves between the first two `x_coordinates`, and is horizontal up to the third."""
    source_x, curve_end_x, end_x = map(_format_length, x_coordinates)
    control_x = _format_length((x_coordinates[0] + x_coordinates[1]) / 2)
    source_y, target_y = _format_length(source_top), _format_length(target_top)
    path = f"M{source_x} {source_y}C{control_x} {source_y} {control_x} {target_y} {curve_end_x} {target_y}"
    path += f"H{end_x}"
    if thickness:  # The bottom side, from right to left.
        source_y, target_y = _format_length(source_top + thickness), _format_length(target_top + thickness)
        path += f"V{target_y}H{curve_end_x}"
        path += f"C{control_x} {target_y} {control_x} {source_y} {source_x} {source_y}Z"
    return format_element("path", d=path, **attributes)


def draw_steps(points: Sequence[tuple[float, float]], **attributes: float | str) -> str:
    """Draw a step function from the first point on, with at most two steps per pixel."""
    steps = {round(2 * x) / 2: y for x, y in points[1:]}
    path = "".join(f"H{_format_length(x)}V{_format_length(y)}" for x, y in steps.items())
    return format_element("path", d=f"M{' '.join(map(_format_length, points[0]))}{path}", **attributes)


def _format_length(pixels: float) -> str:
    return f"{pixels:.1f}".removesuffix(".0")
