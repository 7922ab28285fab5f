"""The text of a model tree's terms. Every number is exact, so the printed model is the one that runs."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from mdltree.data.schema import ColumnType
from mdltree.model.base_tree import BaseTree
from mdltree.model.diagnostics import get_rarest_class
from mdltree.model.formatting import format_condition, format_exact, format_name
from mdltree.model.scores import get_node_model
from mdltree.model.terms import LinearTerm, StepTerm, Term


def get_score_sign(tree: BaseTree) -> int:
    """Return the factor from a stored score to the one that is shown.

    Two classes store the log odds of the second, and show those of the class whose rate is reported.
    """
    return -1 if len(tree.classes) == 2 and get_rarest_class(tree) == 0 else 1


def describe_score(tree: BaseTree) -> str:
    """Return the quantity that the terms add up to."""
    if len(tree.classes) == 2:
        return f"log odds of {format_name(tree.classes[get_rarest_class(tree)])}"
    if tree.classes:
        return "score of each class"
    unit = ", in microseconds since 1970" if tree.target.kind is ColumnType.DATE else ""
    return f"predicted {format_name(tree.target.name)}{unit}"


def format_signed(value: float) -> str:
    return ("-" if value < 0 else "+") + format_exact(abs(value))


def format_coefficients(tree: BaseTree, coefficients: Sequence[float]) -> str:
    """Format as in "+0.4", or with more than two classes "(cat +0.4, dog -2)"."""
    if tree.n_scores == 1 or not any(coefficients):
        return format_signed(get_score_sign(tree) * coefficients[0])
    pairs = zip(tree.classes, coefficients, strict=True)
    return f"({', '.join(f'{format_name(label)} {format_signed(value)}' for label, value in pairs if value)})"


def format_term(tree: BaseTree, term: Term) -> str:
    """Format as in "+0.08 × (age - 37)" and "-1.5 if job is clerk"."""
    operator = "if" if isinstance(term, StepTerm) else "×"
    return f"{format_coefficients(tree, term.coefficients)} {operator} {format_factor(tree, term)}"


def format_factor(tree: BaseTree, term: Term) -> str:
    column = tree.schema[term.column]
    if isinstance(term, StepTerm):
        return format_condition(term.condition, column)
    name = format_name(column.name)
    if isinstance(term.origin, datetime):
        return f"({term.unit}s from {format_exact(term.origin)} to {name})"
    if column.is_clock:
        name += " in seconds"
    if not term.origin:
        return name
    return f"({name} {'-' if term.origin > 0 else '+'} {format_exact(abs(term.origin))})"


def format_clipping(term: Term) -> str:
    """Format the range of a linear term and its fill value. A step term has neither."""
    if isinstance(term, StepTerm):
        return ""
    return (
        f"[{format_exact(term.low)} to {format_exact(term.high)}; missing: {format_exact(term.fill_value)}]"
    )


def format_term_line(tree: BaseTree, term: Term) -> str:
    return f"{format_term(tree, term)}  {format_clipping(term)}".rstrip()


def format_intercepts(tree: BaseTree, node_id: int) -> str:
    return format_coefficients(tree, get_node_model(tree, node_id).intercepts)


def format_equation(tree: BaseTree, node_id: int) -> list[str]:
    """Format the total intercept of the path to a node, and then each of its terms."""
    models = [get_node_model(tree, ancestor) for ancestor in (node_id, *tree.iter_ancestors(node_id))]
    # A decimal sum has no binary rounding error to print.
    by_score = zip(*(model.intercepts for model in models), strict=True)
    intercepts = [float(sum(Decimal(str(value)) for value in values)) for values in by_score]
    terms = (term for model in reversed(models) for term in model.terms)
    return [format_coefficients(tree, intercepts), *(format_term_line(tree, term) for term in terms)]


def build_term_legend(tree: BaseTree) -> list[str]:
    """Return the notes that explain how to compute a prediction from the printed model tree."""
    note = f"The amounts on a row's path add up to the {describe_score(tree)}."
    if tree.n_scores > 1:
        note += " Softmax gives the probabilities."
    notes = [note]
    if any(isinstance(term, LinearTerm) for node in tree.nodes.values() for term in node.terms):
        notes.append("[a to b; missing: c] The value is first clipped to a and b, and is c if it is missing.")
    return notes
