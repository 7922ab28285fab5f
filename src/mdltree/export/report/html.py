"""Export to one HTML file that works offline, can be printed, and contains only aggregates."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mdltree.evaluation.results import Evaluation
from mdltree.evaluation.summary import Summary
from mdltree.export.report import sections
from mdltree.export.report.curve_plots import build_curve_plots
from mdltree.export.report.effects import build_effect_plots
from mdltree.export.report.size_chart import build_size_chart
from mdltree.export.validation import get_exported_tree
from mdltree.inspection.rules import list_default_branch_notes
from mdltree.model.formatting import escape_text, format_name, format_percent, format_quantity
from mdltree.model.node_text import format_target
from mdltree.model.paths import compute_rules
from mdltree.model.term_text import describe_score

_ENVIRONMENT = Environment(
    loader=PackageLoader("mdltree.export", "report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.globals.update(
    escape_text=escape_text,
    format_name=format_name,
    format_percent=format_percent,
    format_quantity=format_quantity,
)


def to_html(tree: Any, evaluation: Evaluation | None = None) -> str:
    """Return the report. With an `evaluation`, its headline gives the held-out error.

    Instead of a tree, `tree` may be the result of `compute_drift` or `compare_models`.
    """
    if isinstance(tree, Summary):
        return _ENVIRONMENT.get_template("summary.html").render(page=tree.build_page())
    tree = get_exported_tree(tree)
    decision_view = tree.decision_view()
    return _ENVIRONMENT.get_template("page.html").render(
        tree=tree,
        decision_view=decision_view,
        target_name=format_target(tree),
        headline=sections.build_headline(tree, evaluation),
        alerts=sections.build_alerts(tree),
        views=sections.build_views(tree, decision_view),
        rule_order=sections.describe_rule_order(tree),
        rule_notes=list_default_branch_notes(compute_rules(tree).values()),
        evaluation=evaluation,
        evaluation_scores=evaluation.format_scores() if evaluation else [],
        evaluation_tables=[
            *evaluation.format_tables(),
            *evaluation.format_size_tables(),
            *evaluation.format_stability_tables(),
        ]
        if evaluation
        else [],
        size_chart=build_size_chart(evaluation) if evaluation and evaluation.sizes else None,
        score_name=describe_score(tree) if tree.is_model_tree else "",
        curve_plots=build_curve_plots(tree, evaluation) if evaluation else [],
        effect_plots=build_effect_plots(tree),
        terms=sections.build_term_rows(tree),
        splits=sections.build_split_rows(tree),
        columns=sections.build_column_rows(tree),
    )
