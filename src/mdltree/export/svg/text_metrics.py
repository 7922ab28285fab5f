"""Text styles, and the size of a line of text, computed without a font file."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from mdltree.model.formatting import get_display_width

FONT_FAMILY = "Helvetica, Arial, 'Liberation Sans', sans-serif"
FOREGROUND = "#1c2430"
SECONDARY_FOREGROUND = "#5b6675"

# The characters of Helvetica by advance width, in hundredths of an em.
_REGULAR_WIDTHS = {
    **{22: "'ijl", 28: "| !,./:;I[\\]ft", 34: '()-`r{}·"', 39: "*", 50: "^Jcksvxyz", 60: "+<=>~FTZ"},
    **{67: "&ABEKPSVXY", 72: "CDHNRUw", 78: "GOQ", 83: "Mm", 92: "%W", 100: "…@"},
}
_BOLD_WIDTHS = {
    **{28: "' ,./I\\ijl|", 33: "!()-:;[]`ft·", 39: "*r{}", 49: '"z', 60: "+<=>^~?FLTZbdghnopqu"},
    **{67: "EPSVXY", 72: "&ABCDHKNRU", 78: "GOQw", 83: "M", 91: "%mW", 100: "…@"},
}
_DEFAULT_WIDTH = 56  # Of the other characters that have metrics.
_TOKEN = re.compile(r"[^ _]*[ _]?")


class TextStyle(NamedTuple):
    size: float
    color: str = FOREGROUND
    bold: bool = False


TITLE_STYLE = TextStyle(17, bold=True)
PREDICTION_STYLE = TextStyle(14, bold=True)
CONDITION_STYLE = TextStyle(13, bold=True)
BODY_STYLE = TextStyle(12)
SECONDARY_STYLE = TextStyle(11.5, SECONDARY_FOREGROUND)


class TextLine(NamedTuple):
    text: str
    style: TextStyle

    @property
    def width(self) -> float:
        return sum(_get_em_width(character, self.style.bold) for character in self.text) * self.style.size

    @property
    def has_exact_width(self) -> bool:
        """True if `width` is the width in Helvetica, and False if it is only an upper bound."""
        return all(map(_has_metrics, self.text))

    @property
    def height(self) -> float:
        return self.style.size * 1.25


def measure_width(lines: Sequence[TextLine]) -> float:
    return max((line.width for line in lines), default=0.0)


def measure_height(lines: Sequence[TextLine]) -> float:
    return sum(line.height for line in lines)


def wrap_text(text: str, style: TextStyle, max_width: float, max_lines: int = 8) -> list[TextLine]:
    """Break `text` after spaces and underscores, or anywhere in a token that is wider than `max_width`.

    Beyond `max_lines`, the middle is elided, because the end may hold "or missing" or a rate.
    """

    def fits_line(candidate: str) -> bool:
        return TextLine(candidate.rstrip(), style).width <= max_width

    lines = [""]
    for token in _TOKEN.findall(text):
        fragments = [token] if fits_line(token) else list(token)
        for fragment in fragments:
            if lines[-1] and not fits_line(lines[-1] + fragment):
                lines.append("")
            lines[-1] += fragment
    if len(lines) > max_lines:
        lines[max_lines - 3 : -2] = ["…"]
    return [TextLine(line.rstrip(), style) for line in lines if line]


def _has_metrics(character: str) -> bool:
    return character.isascii() or character in "…≤·"


@cache
def _get_em_width(character: str, bold: bool) -> float:
    if not _has_metrics(character):
        upper_bounds = (0.0, 0.8 if character.islower() else 1.05, 1.3)  # By width in terminal cells.
        return upper_bounds[get_display_width(character)]
    for width, characters in (_BOLD_WIDTHS if bold else _REGULAR_WIDTHS).items():
        if character in characters:
            return width / 100
    return _DEFAULT_WIDTH / 100
