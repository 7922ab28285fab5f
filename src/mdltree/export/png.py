"""Export to PNG: the SVG diagram, rasterized by resvg with the fonts of the system."""

import math
from functools import cache
from typing import Any

from mdltree.errors import ExportError
from mdltree.export.svg.markup import format_element
from mdltree.export.svg.render import to_svg
from mdltree.export.svg.text_metrics import FONT_FAMILY

_FALLBACK_FONTS = ("DejaVu Sans", "Noto Sans", "FreeSans")


def to_png(tree: Any, max_leaves: int | None = None, layout: str = "left-right", scale: float = 2.0) -> bytes:
    """Return the diagram of `to_svg` as a PNG image, with `scale` image pixels for each SVG pixel."""
    if not 0 < scale < math.inf:
        raise ExportError(f"scale must be a positive number; got {scale!r}.")
    return _rasterize_svg(to_svg(tree, max_leaves, layout), _find_fallback_font(), scale)


def _rasterize_svg(svg: str, fallback_font: str, scale: float = 1.0) -> bytes:
    try:
        from resvg_py import svg_to_bytes
    except ImportError as error:
        raise ExportError("Exporting to PNG needs an extra package: pip install 'mdltree[png]'.") from error
    return svg_to_bytes(svg, background="white", zoom=scale, sans_serif_family=fallback_font)


@cache
def _find_fallback_font() -> str:
    """Return a font with which text is visible. resvg silently omits text for which it has no font."""
    text = format_element("text", "x", y=12, font_family=FONT_FAMILY)
    documents = [
        format_element("svg", content, xmlns="http://www.w3.org/2000/svg", width=16, height=16)
        for content in (text, "")
    ]
    for font in _FALLBACK_FONTS:
        if len({_rasterize_svg(document, font) for document in documents}) == 2:
            return font
    raise ExportError(
        f"Exporting to PNG needs one of these fonts: Helvetica, Arial, Liberation Sans, "
        f"{', '.join(_FALLBACK_FONTS)}. Install one, such as the package fonts-liberation, or export to SVG."
    )
