import re
import shutil
import struct
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mdltree import ID3Classifier, export, read_table
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import ExportError
from mdltree.export import png
from mdltree.model.conditions import OneOf
from mdltree.model.formatting import format_name
from tests.trees import EDGE_CASE_TEXTS, make_chain_tree, make_random_tree
from tests.written_trees import make_flag_tree, make_node, make_tree_from_nodes

SVG = "{http://www.w3.org/2000/svg}"
parametrize_layouts = pytest.mark.parametrize("layout", ["left-right", "top-down"])


def extract_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def make_tree_with_class(category):
    return replace(
        make_flag_tree([(9, 1), (1, 9)]), targets=(Column("risk", ColumnType.CATEGORY, (category, "other")),)
    )


@parametrize_layouts
@pytest.mark.parametrize("seed", range(30))
def test_every_leaf_is_drawn_or_counted_in_a_collapsed_subtree(seed, layout):
    tree = make_random_tree(seed, "classification")
    lines = "\n".join(extract_texts(export.to_svg(tree, max_leaves=12, layout=layout)))
    n_collapsed = sum(map(int, re.findall(r"^(\d+) more leaves", lines, re.MULTILINE)))
    assert len(re.findall(r"^leaf \d+ ·", lines, re.MULTILINE)) + n_collapsed == tree.n_leaves


@parametrize_layouts
def test_the_weather_tree_has_the_five_leaves_of_the_textbook(layout):
    weather = read_table(Path(__file__).parents[2] / "examples/weather.csv")
    model = ID3Classifier().fit(weather.drop(columns="play"), weather["play"])
    texts = extract_texts(export.to_svg(model, layout=layout))
    assert sorted(text for text in texts[3:] if text in ("no", "yes")) == ["no", "no", "yes", "yes", "yes"]
    # Of the 14 days, 5 are "no": 2 of the 5 rainy days, and 3 of the 5 sunny days.
    assert {"no: 36%", "no: 40%", "no: 60%", "(default): no"} <= set(texts)


@parametrize_layouts
@pytest.mark.parametrize("max_leaves", [2, 64])
def test_internal_and_collapsed_nodes_show_their_mean(layout, max_leaves):
    tree = make_random_tree(4, "regression", n_splits=4, edge_cases=False)
    texts = extract_texts(export.to_svg(tree, max_leaves, layout))
    internal_nodes = [
        node for node_id, node in tree.nodes.items() if node.split and tree.depths[node_id] <= 1
    ]
    assert len(internal_nodes) > 1
    for node in internal_nodes:
        assert f"mean {node.outcome.format_prediction(tree.target)}" in texts


def test_a_png_has_the_scaled_size_of_the_svg():
    tree = make_flag_tree([(9, 1), (1, 9)])
    svg = ElementTree.fromstring(export.to_svg(tree, layout="top-down"))
    image = export.to_png(tree, layout="top-down", scale=3)
    assert image.startswith(b"\x89PNG")
    assert struct.unpack(">II", image[16:24]) == (3 * int(svg.get("width")), 3 * int(svg.get("height")))


def test_a_png_without_a_font_is_an_error(monkeypatch):
    resvg = pytest.importorskip("resvg_py")
    monkeypatch.setattr(resvg, "svg_to_bytes", partial(resvg.svg_to_bytes, skip_system_fonts=True))
    png._find_fallback_font.cache_clear()
    with pytest.raises(ExportError, match="needs one of these fonts"):
        export.to_png(make_flag_tree([(9, 1), (1, 9)]))


@pytest.mark.parametrize(
    ("options", "message"), [({"layout": "radial"}, "Choose from"), ({"scale": 0}, "positive")]
)
def test_invalid_diagram_options_are_rejected(options, message):
    with pytest.raises(ExportError, match=message):
        export.to_png(make_flag_tree([(9, 1), (1, 9)]), **options)


def test_edge_thickness_is_proportional_to_row_count():
    svg = ElementTree.fromstring(export.to_svg(make_flag_tree([(300, 0), (0, 100)])))
    edges = [
        re.search(r" ([\d.]+)H[\d.]+V([\d.]+)", path.get("d")).groups() for path in svg.iter(f"{SVG}path")
    ]
    *_, wide, narrow = (float(bottom) - float(top) for top, bottom in edges)
    assert wide / narrow == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("category", [*EDGE_CASE_TEXTS[:-1], "\x00\x1b\ud800\uffff"], ids=ascii)
@parametrize_layouts
def test_user_text_is_escaped_in_svg(category, layout):
    assert format_name(category) in extract_texts(
        export.to_svg(make_tree_with_class(category), layout=layout)
    )


def test_the_svg_of_a_large_tree_has_bounded_size():
    assert len(make_chain_tree(2_000)._repr_svg_()) < 100_000
    assert len(make_random_tree(0, n_splits=700)._repr_svg_()) < 300_000


def test_a_split_with_thousands_of_branches_shows_the_largest_and_counts_the_rest():
    conditions = [OneOf("zip", {category}) for category in range(3_000)]
    root = make_node((4_501_500, 0), *conditions, children=tuple(range(1, 3_001)), otherwise=2_999)
    leaves = [make_node((category + 1, 0)) for category in range(3_000)]
    lines = extract_texts(
        export.to_svg(
            make_tree_from_nodes([Column("zip", ColumnType.CATEGORY, tuple(range(3_000)))], [root, *leaves])
        )
    )
    assert "leaf 2901 · 2,901 rows" in lines
    assert lines[-1].startswith("Not drawn: 2,900 smaller branches")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_every_node_and_shows_user_text_verbatim():
    def render_with_graphviz(tree):
        return subprocess.run(
            ["dot", "-Tsvg"], input=export.to_dot(tree).encode(), capture_output=True, check=True
        ).stdout

    for tree in map(make_random_tree, range(6)):
        assert render_with_graphviz(tree).count(b'class="node"') == len(tree.nodes)
    for category in ('say "hi"', "back\\N\\", "&amp; <b>", "two\nlines"):
        assert format_name(category) in extract_texts(render_with_graphviz(make_tree_with_class(category)))


def test_dot_has_every_edge_of_a_deep_tree():
    assert export.to_dot(make_chain_tree(2_000)).count(" -> ") == 4_000
