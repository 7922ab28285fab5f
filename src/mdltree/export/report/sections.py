"""The content of each section of the report. It is computed from the nodes, so it has no training rows."""

import math
from typing import NamedTuple

from mdltree.evaluation.curves import TOP_FRACTION
from mdltree.evaluation.results import ClassificationEvaluation, Evaluation, RegressionEvaluation
from mdltree.evaluation.text import Score, get_error_formatter
from mdltree.export.estimates import NodeEstimates
from mdltree.export.svg.layout import LayoutBuilder
from mdltree.export.svg.render import SvgRenderer
from mdltree.model.diagnostics import (
    compute_importances,
    compute_training_error,
    find_suspected_leak,
    get_majority_class,
    get_minority_class,
)
from mdltree.model.domains import Path
from mdltree.model.formatting import (
    format_condition,
    format_count,
    format_domain,
    format_name,
    format_percent,
    format_quantity,
    format_rule,
    join_items,
)
from mdltree.model.node_text import (
    format_prediction,
    format_runner_up,
    format_target,
    list_distinguishing_features,
)
from mdltree.model.outcomes import OutcomeSummary
from mdltree.model.paths import compute_rules
from mdltree.model.term_text import format_clipping, format_equation, format_term
from mdltree.model.tree import ROOT, Tree
from mdltree.model.tree_text import describe_column, has_weighted_counts

# One diagram fits on a printed page.
_MAX_DIAGRAM_LEAVES = 24
_MAX_DIAGRAM_WIDTH = 1_000
_MAX_RARE_RATE = 0.2  # The error rate says little about a rarer class.
_REUSE_BONUS_BITS = 1.0  # As in learner/splitter.py, which imports Numba.
# The training RMSE comes from the standard deviations of the leaves, which omit the same rows as their means.


class Headline(NamedTuple):
    sentence: str
    scores: list[Score]


class Alert(NamedTuple):
    title: str
    text: str


class Diagram(NamedTuple):
    root_id: int
    parent_root_id: int | None  # The root of the diagram in which this subtree is collapsed.
    rule: str
    svg: str


class RuleRow(NamedTuple):
    node_id: int
    conditions: list[str]
    prediction: str
    color: str
    n_rows: str | None  # None at a split, where no training row terminates.
    estimate: OutcomeSummary | None
    distinguishing_features: list[str]
    equation: list[str]  # In a model tree, it replaces `prediction`.


class TreeView(NamedTuple):
    """The diagrams and rules of the full tree, or of its decision view."""

    modes: str  # The values of the view selector that show it: "full", "decision" or "full decision".
    id_prefix: str  # Of the HTML ids of its diagrams.
    diagrams: list[Diagram]
    rules: list[RuleRow]
    estimates: NodeEstimates


class SplitRow(NamedTuple):
    node_id: int
    description: str
    n_rows: str
    saved_bits: float
    subtree_bits: float  # Saved by this split and all splits below it.
    runner_up: str
    margin_bits: float | None  # The split's score minus the runner-up's.
    reason: str  # Why the split was selected, if its margin is negative.


class TermRow(NamedTuple):
    node_id: int
    description: str
    clipping: str
    n_rows: str
    saved_bits: float


class ColumnRow(NamedTuple):
    name: str
    column_type: str
    description: str
    importance: float
    tag: str


def build_headline(tree: Tree, evaluation: Evaluation | None) -> Headline:
    """Compare the tree with the null model: on held-out rows if there is an `evaluation`."""
    features_used = f"{len(tree.tested_columns):,} of {format_quantity(len(tree.columns), 'feature')} used"
    size_scores = [
        Score("Leaves", f"{tree.n_leaves:,}", features_used),
        Score("Description length", f"{tree.bits.total:,.0f}", f"bits; null model {tree.bits.baseline:,.0f}"),
    ]
    if evaluation and evaluation.is_resubstitution:
        evaluation = None
    qualifier = "weighted " if has_weighted_counts(tree) else ""
    rows = format_quantity(tree.root.n_rows, f"{qualifier}training row")
    if not tree.is_supervised:
        groups = format_quantity(tree.n_leaves, "group")
        return Headline(f"The tree partitions {rows} into {groups}.", size_scores)

    if tree.is_model_tree:
        size_scores.insert(
            0, Score("Terms", f"{tree.n_terms:,}", format_quantity(tree.n_coefficients, "coefficient"))
        )
        if not evaluation:  # The training error of a model tree cannot be computed from its nodes.
            sentence = f"The model tree was fitted on {rows}. This report has no held-out error."
            return Headline(sentence, size_scores)

    metric = tree.root.outcome.error_name
    error = compute_training_error(tree, tree.leaves)
    null_error, null_prediction = compute_training_error(tree, [ROOT]), "the training mean"
    if tree.task.has_events:
        null_prediction = "the value for all training rows"
    if tree.classes:  # With costs, the root may predict another class.
        majority_class = get_majority_class(tree)
        null_error = 1 - tree.get_class_counts(ROOT)[majority_class] / tree.root.n_rows
        null_prediction = format_name(tree.classes[majority_class])
    format_error = get_error_formatter(bool(tree.classes), null_error)
    remark = f"null model {format_error(null_error)}"
    scores = [] if tree.is_model_tree else [Score(f"Training {metric}", format_error(error), remark)]
    rows = f"its {rows}"
    if evaluation:
        metric = evaluation.error_name
        scores.insert(0, evaluation.format_scores()[0]._replace(name=f"Held-out {metric}"))
        error, null_error = evaluation.error, evaluation.baseline_error
        rows = format_quantity(evaluation.n_rows, f"{qualifier}held-out row")
        if evaluation.cross_validated:
            rows += " in cross-validation"

    if tree.classes:
        result = f"misclassifies {format_error(error)} of {rows}"
    else:
        result = f"has {'an' if metric == 'RMSE' else 'a'} {metric} of {format_error(error)} on {rows}"
    if tree.n_leaves == 1 and not tree.is_model_tree:
        sentence = f"The tree is a single leaf, which always predicts {format_prediction(tree, ROOT)}."
        # The tree of a fold may have splits, or predict another class.
        subject = "The same method" if evaluation and evaluation.cross_validated else "It"
        return Headline(f"{sentence} {subject} {result}.", scores + size_scores)
    if isinstance(evaluation, ClassificationEvaluation) and (
        headline := _build_binary_headline(tree, evaluation, rows)
    ):
        return Headline(headline.sentence, [*headline.scores, scores[0], *size_scores])
    null_model = f"the null model, which always predicts {null_prediction}"
    sentence = f"The tree {result}, against {format_error(null_error)} for {null_model}."
    if isinstance(evaluation, RegressionEvaluation) and evaluation.r2 is not None:
        sentence += f" R² is {evaluation.r2:.2f}."
        scores.insert(1, Score("Held-out R²", f"{evaluation.r2:.3f}", "0 is predicting the mean"))
    if not evaluation:
        sentence += " Expect a higher error on new rows."
    if tree.costs is not None:
        sentence += " The tree's predictions minimize the expected cost, not the error rate."
        if isinstance(evaluation, ClassificationEvaluation):
            scores += [score for score in evaluation.format_scores() if score.name == "Cost per row"]
    return Headline(sentence, scores + size_scores)


def _build_binary_headline(tree: Tree, evaluation: ClassificationEvaluation, rows: str) -> Headline | None:
    """Return the headline for a required recall or a rare class, or None if the error rate suits the task."""
    if evaluation.pos_label is None or evaluation.top_lift is None:
        return None
    name, scores = (
        format_name(evaluation.pos_label),
        {score.name: score for score in evaluation.format_scores()},
    )
    if "min_recall" in tree.parameters:
        sentence = (
            f"The tree detects {name} with a sensitivity of {evaluation.sensitivity:.1%} and a specificity "
            f"of {evaluation.specificity:.1%} on {rows}."
        )
        return Headline(sentence, [scores[key] for key in ("Sensitivity", "Specificity", "PPV")])
    rate = evaluation.classes[tree.classes.index(evaluation.pos_label)].n_rows / evaluation.n_rows
    if tree.costs is not None or min(rate, 1 - rate) > _MAX_RARE_RATE:
        return None
    sentence = (
        f"The tree ranks {name} with an AUC of {evaluation.auc:.2f} on {rows}. "
        f"In the top {TOP_FRACTION:.0%} of rows its rate is {format_percent(rate * evaluation.top_lift)}, "
        f"against {format_percent(rate)} overall: a lift of {evaluation.top_lift:.1f}."
    )
    return Headline(sentence, [scores[key] for key in ("AUC", "Lift", "KS")])


def build_alerts(tree: Tree) -> list[Alert]:
    alerts = []
    if leak := find_suspected_leak(tree):
        text = (
            f"{format_name(leak.column)} alone explains {format_percent(leak.explained)} of "
            f"{format_target(tree)}. If it is not known at prediction time, fit again without it."
        )
        alerts.append(Alert("Suspected target leakage", text))
    for reason in sorted({column.left_out for column in tree.columns if column.left_out}):
        names = [format_name(column.name) for column in tree.columns if column.left_out == reason]
        alerts.append(Alert(f"Excluded ({reason})", f"The tree never splits on {join_items(names)}."))
    return alerts


def build_views(tree: Tree, decision_view: Tree) -> list[TreeView]:
    if decision_view.n_leaves == tree.n_leaves:
        return [_build_view(tree, "full decision", "node-")]
    return [_build_view(tree, "full", "node-"), _build_view(decision_view, "decision", "decision-")]


def _build_view(tree: Tree, modes: str, id_prefix: str) -> TreeView:
    builder = LayoutBuilder(tree, _MAX_DIAGRAM_LEAVES, _MAX_DIAGRAM_WIDTH)
    renderer = SvgRenderer(builder)
    diagrams = []
    stack: list[tuple[int, int | None, Path]] = [(ROOT, None, {})]
    while stack:
        root_id, parent_root_id, path = stack.pop()
        layout = builder.build_layout(root_id)
        svg = renderer.render_subtree(layout, link_prefix=f"#{id_prefix}")
        diagrams.append(Diagram(root_id, parent_root_id, format_rule(path), svg))
        stack += [(edge.node_id, root_id, edge.edge.path) for edge in layout.edges if edge.is_collapsed]
    diagrams.sort(key=lambda diagram: diagram.root_id)

    rules = [_build_rule_row(renderer, node_id, path) for node_id, path in compute_rules(tree).items()]
    rules.sort(
        key=lambda rule: (rule.n_rows is None, -_compute_risk(tree, rule), -tree.nodes[rule.node_id].n_rows)
    )
    return TreeView(modes, id_prefix, diagrams, rules, builder.estimates)


def _build_rule_row(renderer: SvgRenderer, node_id: int, path: Path) -> RuleRow:
    tree = renderer.tree
    node = tree.nodes[node_id]
    return RuleRow(
        node_id=node_id,
        conditions=[format_domain(domain) for domain in path.values()] or ["always"],
        prediction=format_prediction(tree, node_id),
        color=renderer.palette.get_prediction_color(node_id),
        n_rows=None if node.split else format_count(node.n_rows),
        estimate=None if node.split else renderer.estimates.get_estimate(node_id),
        distinguishing_features=[] if tree.is_supervised else list_distinguishing_features(tree, node_id),
        equation=format_equation(tree, node_id) if tree.is_model_tree else [],
    )


def _compute_risk(tree: Tree, rule: RuleRow) -> float:
    """Return the value by which the rules are sorted. `describe_rule_order` names it."""
    if not tree.is_supervised:
        return tree.nodes[rule.node_id].n_rows
    if rule.estimate is None:
        return -math.inf
    if tree.classes and get_minority_class(tree) is None:
        return 1 - rule.estimate.value  # The estimate is the rate of the predicted class.
    return rule.estimate.value


def describe_rule_order(tree: Tree) -> str:
    if not tree.is_supervised:
        key = "group size"
    elif (minority_class := get_minority_class(tree)) is not None:
        key = f"rate of {format_name(tree.classes[minority_class])}"
    else:
        keys = ("rate of the other classes", "mean") if tree.is_model_tree else ("error rate", "prediction")
        key = keys[0] if tree.classes else keys[1]
    return f"Sorted by descending {key}."


def build_split_rows(tree: Tree) -> list[SplitRow]:
    """Return a row for each split, by descending bits saved."""
    rows = []
    subtree_bits = dict.fromkeys(tree.nodes, 0.0)
    for node_id, node in reversed(list(tree.nodes.items())):
        split, runner_up = node.split, node.runner_up
        if split is None:
            continue
        subtree_bits[node_id] = split.saved_bits + sum(subtree_bits[child] for child in split.children)
        margin_bits = split.saved_bits - runner_up.saved_bits if runner_up else None
        column = tree.schema[split.column]
        if len(split.conditions) == 2:
            description = min(
                (format_condition(condition, column) for condition in split.conditions), key=len
            )
        else:
            description = f"{format_name(column.name)}, {len(split.conditions):,} branches"
        rows.append(
            SplitRow(
                node_id=node_id,
                description=description,
                n_rows=format_count(node.n_rows),
                saved_bits=split.saved_bits,
                runner_up=format_runner_up(tree, runner_up) if runner_up else "",
                subtree_bits=subtree_bits[node_id],
                margin_bits=margin_bits,
                reason=_explain_selection(tree, node_id, margin_bits or 0.0),
            )
        )
    return sorted(rows, key=lambda row: (-row.saved_bits, row.node_id))


def _explain_selection(tree: Tree, node_id: int, margin_bits: float) -> str:
    """Return why a split was preferred to a runner-up that has a higher score."""
    node = tree.nodes[node_id]
    if margin_bits > -1e-6 or not (node.split and node.runner_up):
        return ""
    if tree.method == "id3":
        return "higher gain ratio" if tree.parameters.get("criterion") == "gain-ratio" else "higher gain"
    if tree.method == "quinlan-rivest":
        return "lower cost, multiplied by tree_weight"
    used_names = {
        split.column for ancestor in tree.iter_ancestors(node_id) if (split := tree.nodes[ancestor].split)
    }
    if (
        margin_bits >= -_REUSE_BONUS_BITS
        and node.split.column in used_names
        and node.runner_up.column not in used_names
    ):
        return "1 bit bonus for a feature that is used above"
    return "higher objective in the lookahead"


def build_term_rows(tree: Tree) -> list[TermRow]:
    """Return a row for each linear term and each step term, by descending bits saved."""
    rows = [
        TermRow(
            node_id,
            format_term(tree, term),
            format_clipping(term),
            format_count(node.n_rows),
            term.saved_bits,
        )
        for node_id, node in tree.nodes.items()
        for term in node.terms
    ]
    return sorted(rows, key=lambda row: -row.saved_bits)


def build_column_rows(tree: Tree) -> list[ColumnRow]:
    """Return the target, then the tagged columns, then the others by descending importance."""
    importances, leak = compute_importances(tree), find_suspected_leak(tree)
    rows = []
    for column in tree.columns:
        tag = column.left_out or ("suspected leakage" if leak and leak.column == column.name else "")
        name = format_name(column.name)
        rows.append(ColumnRow(name, column.kind, describe_column(column), importances[column.name], tag))
    rows.sort(key=lambda row: (not row.tag, -row.importance))
    if tree.is_supervised:
        target = tree.target
        rows.insert(0, ColumnRow(format_target(tree), target.kind, describe_column(target), 0.0, "target"))
    return rows
