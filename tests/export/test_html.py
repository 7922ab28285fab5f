import re
import shutil
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier, export
from mdltree.data.schema import Column, ColumnType
from mdltree.evaluation.metrics import Predictions, compute_classification_metrics
from tests.trees import make_chain_tree, make_random_tree
from tests.written_trees import make_flag_tree

OFFLINE_BROWSER_ARGUMENTS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)

# Finds each label that overlaps a label, a shape or an edge, or is clipped, and each table that overflows.
FIND_LAYOUT_ERRORS = """() => {
  const errors = [];
  const overlaps = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    const selectWithBoxes = (query) =>
      [...svg.querySelectorAll(query)].map((e) => [e, e.getBoundingClientRect()]);
    const labels = selectWithBoxes("text"), shapes = selectWithBoxes("g rect, circle");
    const edges = selectWithBoxes("path:not([fill=none])");
    labels.forEach(([label, box], index) => {
      const report = (reason) => errors.push(`${label.textContent}: ${reason}`);
      if (box.left < frame.left || box.right > frame.right) report("clipped horizontally");
      if (box.top < frame.top || box.bottom > frame.bottom) report("clipped vertically");
      for (const [other, otherBox] of labels.slice(index + 1))
        if (overlaps(box, otherBox)) report(other.textContent);
      if (label.getAttribute("text-anchor") === "middle") return;  // The node id inside a badge.
      if (shapes.some(([, otherBox]) => overlaps(box, otherBox))) report("a shape");
      const { x, y, width, height } = label.getBBox();
      const corners = [x + 1, x + width - 1].flatMap((x) => [y + 1, y + height - 1].map((y) => ({ x, y })));
      const covers = (path) => corners.some((corner) => path.isPointInFill(corner));
      if (edges.some(([path, otherBox]) => overlaps(box, otherBox) && covers(path)))
        report("an edge");
    });
  }
  for (const box of document.querySelectorAll("html, .table-container"))
    if (box.scrollWidth > box.clientWidth + 1) errors.push(`too wide: ${box.innerText.slice(0, 30)}`);
  return errors;
}"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE_BROWSER_ARGUMENTS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Return a function that opens a report. The page must log no error and request no other resource."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    report_path = tmp_path / "report.html"
    events = []
    for event_type in ("console", "pageerror", "dialog"):
        page.on(event_type, lambda event: events.append(event))
    page.on("request", lambda request: request.url == report_path.as_uri() or events.append(request.url))

    def open_page(tree, evaluation=None):
        report_path.write_text(export.to_html(tree, evaluation), encoding="utf-8")
        page.goto(report_path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == []


def make_multiclass_case():
    """Return a tree of 26 classes, with its evaluation on new rows."""
    rng = np.random.default_rng(0)
    x = rng.random((4_000, 2))
    y = (x[:, 0] * 13).astype(int) * 2 + (x[:, 1] + rng.normal(0, 0.1, len(x)) > 0.5)
    tree = MDLTreeClassifier().fit(x[::2], np.array(list(ascii_uppercase))[y[::2]]).tree_
    probabilities, leaves = tree.predict_proba(x[1::2]), tree.apply(x[1::2])
    predictions = Predictions(leaves, y[1::2], probabilities.argmax(axis=1), probabilities)
    return tree, compute_classification_metrics(tree, predictions, method="New rows.")


def make_long_name_case():
    classes = ("W" * 90, "a class whose name goes on and on, " * 12)
    return replace(
        make_flag_tree([(9, 1), (1, 9)]), targets=(Column("target_" * 30, ColumnType.CATEGORY, classes),)
    ), None


CASES = {
    "1 leaf": lambda: (make_random_tree(4, "classification", n_splits=0), None),
    "a few leaves": lambda: (make_random_tree(1, "classification", n_splits=4), None),
    "dozens of leaves": lambda: (make_random_tree(2, "classification", n_splits=25), None),
    "700 leaves": lambda: (make_random_tree(3, "classification", n_splits=450), None),
    "regression": lambda: (make_random_tree(5, "regression", n_splits=12), None),
    "unsupervised": lambda: (make_random_tree(6, "unsupervised", n_splits=12), None),
    "26 classes": make_multiclass_case,
    "long names": make_long_name_case,
}


@pytest.mark.parametrize("case", CASES)
def test_no_label_overlaps_or_is_clipped(open_report, case):
    page = open_report(*CASES[case]())
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    page.emulate_media(media="print")  # Print shows every diagram and table row.
    page.set_viewport_size({"width": 688, "height": 1_000})
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []


@pytest.mark.parametrize("case", CASES)
def test_no_label_of_a_top_down_diagram_overlaps_or_is_clipped(browser, case):
    tree, _ = CASES[case]()
    with browser.new_page() as page:
        page.set_content(export.to_svg(tree, layout="top-down"))
        assert page.evaluate(FIND_LAYOUT_ERRORS) == []


def test_labels_do_not_overlap_in_a_wider_font(open_report):
    page = open_report(make_random_tree(8, edge_cases=False, n_splits=12))
    page.add_style_tag(content="svg { font-family: 'DejaVu Sans', Verdana }")
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []


def test_the_view_selector_changes_the_diagram_and_the_rules(open_report):
    page = open_report(make_flag_tree([(980, 20), (700, 300)]))
    rules = page.locator("#rules tbody tr:visible")
    assert [re.search(r"bad: \S+", text)[0] for text in rules.all_inner_texts()] == ["bad: 30%", "bad: 2.0%"]
    page.get_by_label("Decision view").check()
    assert rules.count() == 1
    assert "leaf 0" in page.locator("svg:visible").text_content()


def test_every_leaf_of_a_large_tree_can_be_expanded(open_report):
    tree = make_random_tree(0, "classification", n_splits=60)
    page = open_report(tree)
    link = page.locator("#node-0 svg a").first
    link.locator("text").last.click()
    page.locator(link.get_attribute("href")).wait_for()
    assert page.locator("figure:visible").count() == 1
    page.get_by_role("link", name="Back").click()
    page.locator("#node-0").wait_for()
    page.locator(".expand-all:visible").check()
    labels = "\n".join(page.locator("figure:visible text").all_text_contents())
    assert sorted(map(int, re.findall(r"leaf (\d+) ·", labels))) == list(tree.leaves)
    page.locator("#splits .show-all").click()
    assert page.locator("#splits tbody tr:visible").count() == 60


def test_user_text_is_escaped(open_report):
    markup = '</title></svg><script>alert(1)</script><img src="x">{{ 1 }}'
    page = open_report(
        replace(
            make_flag_tree([(9, 1), (1, 9)]), targets=(Column(markup, ColumnType.CATEGORY, (markup, "b")),)
        )
    )
    assert "<script>alert(1)</script>" in page.locator("h1").inner_text()
    assert page.locator("script, img").count() == 1


def test_a_report_flags_identifiers_and_leakage_and_contains_no_training_row():
    rng = np.random.default_rng(0)
    is_late = rng.random(300) < 0.3
    frame = pd.DataFrame(
        {
            "customer": [f"person-{n}" for n in range(300)],
            "street": [f"street-{n // 2}" for n in range(300)],
            "income": rng.integers(10**7, 10**8, 300) + 0.5,
            "reminder sent": is_late,
        }
    )
    html = export.to_html(MDLTreeClassifier().fit(frame, is_late).tree_)
    assert "reminder sent alone explains 100%" in html
    assert "The tree never splits on customer." in html
    assert not any(str(cell) in html for cell in frame.iloc[:, :3].to_numpy().ravel())


def test_the_headline_gives_the_held_out_error_of_an_evaluation():
    tree, evaluation = make_multiclass_case()
    assert f"misclassifies {evaluation.error:.1%} of 2,000 held-out rows" in export.to_html(tree, evaluation)
    assert "of its 2,000 training rows" in export.to_html(tree)


def test_the_report_has_every_leaf_of_a_deep_tree():
    tree = make_chain_tree(2_000)
    assert set(map(int, re.findall(r"leaf (\d+) ·", export.to_html(tree)))) >= set(tree.leaves)
