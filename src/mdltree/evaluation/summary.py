"""The base of the results of `compute_drift` and `compare_models`, which share their text, JSON and page."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple

from mdltree.evaluation.text import ResultTable, Score, format_evaluation


class PairedBars(NamedTuple):
    """A chart of two distributions over the same bins."""

    title: str
    subtitle: str
    bins: list[tuple[str, float, float]]


class Page(NamedTuple):
    kind: str
    title: str
    headline: str
    scores: list[Score]
    alerts: list[str]
    tables: list[ResultTable]
    charts: tuple[PairedBars, ...] = ()  # Only the HTML page has them.
    series_names: tuple[str, ...] = ()


class Summary(ABC):
    @abstractmethod
    def build_page(self) -> Page:
        """Return the formatted content."""

    @abstractmethod
    def collect_fields(self) -> dict[str, Any]:
        """Return the content of the JSON document."""

    def to_json(self) -> str:
        return json.dumps(_convert_to_json(self.collect_fields()), indent=2, ensure_ascii=False, default=str)

    def __str__(self) -> str:
        page = self.build_page()
        blocks = format_evaluation(page.headline, page.scores, page.tables).split("\n\n", 2)
        return "\n\n".join([*blocks[:2], *filter(None, ["\n".join(page.alerts)]), *blocks[2:]])


def _convert_to_json(value: Any) -> Any:
    """Named tuples become objects, and infinities null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    return None if isinstance(value, float) and not isfinite(value) else value
