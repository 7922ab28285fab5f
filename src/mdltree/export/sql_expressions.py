"""SQL expressions on the row `t`: a predicate, and the scores, probabilities and class of a model tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mdltree.data.schema import Column
from mdltree.errors import ExportError
from mdltree.export.lowering import LoweredScores, LoweredTerm, Operator, Predicate
from mdltree.export.sql_dialects import Dialect
from mdltree.model.outcomes import LEAF
from mdltree.model.term_text import get_score_sign
from mdltree.model.tree import Tree

_OPERATORS = {Operator.AT_MOST: "<=", Operator.ABOVE: ">", Operator.IN: "IN", Operator.NOT_IN: "NOT IN"}
_MAX_TERMS_PER_SCORE = 900  # DuckDB and SQLite limit the depth of an expression to 1,000.
_MAX_CLASSES = 100  # The softmax has a summand for each pair of classes.
_MAX_EXPONENT = 500.0  # PostgreSQL raises an error if exp overflows or underflows.


def format_predicate(predicate: Predicate, column_name: str, dialect: Dialect) -> str:
    value = _format_column_value(predicate.column, column_name, dialect)
    match predicate.operator:
        case Operator.IS_MISSING:
            return f"{value} IS NULL"
        case Operator.IS_PRESENT:
            return f"{value} IS NOT NULL"
        case Operator.AT_MOST | Operator.ABOVE:
            operand = dialect.format_literal(predicate.threshold)
        case Operator.IN | Operator.NOT_IN:
            operand = f"({', '.join(map(dialect.format_category, predicate.categories_and_aliases))})"
    comparison = f"{value} {_OPERATORS[predicate.operator]} {operand}"
    if predicate.matches_missing:
        return dialect.or_missing_template.format(
            comparison=comparison, value=value, true=dialect.true_literal
        )
    return comparison


def _format_column_value(column: Column, column_name: str, dialect: Dialect) -> str:
    # Without the qualifier "t.", SQLite reads the quoted name of an absent column as a string.
    return dialect.format_column_value(column, f"t.{dialect.quote_identifier(column_name)}")


@dataclass(frozen=True)
class ModelTreeExpressions:
    tree: Tree
    scores: LoweredScores
    feature_aliases: Mapping[str, str]  # The name of each feature in the subquery that computes the leaf.
    dialect: Dialect

    @property
    def _leaf_reference(self) -> str:
        return f"t.{self.dialect.quote_identifier(LEAF)}"

    def generate_stages(self, names: Sequence[str]) -> Iterator[list[str]]:
        """Yield the lines of each select list, from the innermost.

        `names` are those of the prediction, the probabilities and, if there are classes, the scores.
        """
        n_classes = len(self.tree.classes)
        if n_classes > _MAX_CLASSES:
            raise ExportError(
                f"A model tree in SQL can have {_MAX_CLASSES} classes; got {n_classes:,}. "
                "Export to Python or ONNX."
            )
        prediction_name, *other_names = map(self.dialect.quote_identifier, names)
        probability_names, score_names = other_names[:n_classes], other_names[n_classes:] or [prediction_name]
        yield [line for index, name in enumerate(score_names) for line in self._generate_score(index, name)]
        if n_classes:
            logits = ["0"] * (n_classes - len(score_names)) + [f"t.{name}" for name in score_names]
            logits = logits[:: get_score_sign(self.tree)]
            yield [
                f"  {self._format_probability(logits, logit)} AS {name},"
                for logit, name in zip(logits, probability_names, strict=True)
            ]
            yield [*self._generate_decision(logits, probability_names), f"  END AS {prediction_name},"]

    def _generate_score(self, index: int, name: str) -> Iterator[str]:
        terms = [term for term in self.scores.terms if term.coefficients[index]]
        if len(terms) > _MAX_TERMS_PER_SCORE:
            raise ExportError(
                f"A score in SQL can have {_MAX_TERMS_PER_SCORE} terms; got {len(terms):,}. "
                "Set max_terms, or export to Python or ONNX."
            )
        sign = get_score_sign(self.tree)  # Negation is exact, so the probabilities do not depend on it.
        yield f"  CASE {self._leaf_reference}"
        for node_id, intercepts in self.scores.intercepts.items():
            yield f"    WHEN {node_id} THEN {self.dialect.format_literal(sign * intercepts[index] + 0.0)}"
        yield "  END"
        for term in terms:
            yield f"  + {self._format_term(term, sign * term.coefficients[index])}"
        yield f"  AS {name},"

    def _format_term(self, term: LoweredTerm, coefficient: float) -> str:
        dialect, column_name = self.dialect, self.feature_aliases[term.column.name]
        amount, conditions = dialect.format_literal(coefficient), []
        if term.terminal_ids is not None:
            conditions.append(f"{self._leaf_reference} IN ({', '.join(map(str, term.terminal_ids))})")
        if isinstance(term.factor, Predicate):
            conditions.append(format_predicate(term.factor, column_name, dialect))
        else:
            low, high, fill_value, origin, divisor = term.factor.constants
            value = _format_column_value(term.column, column_name, dialect)
            if term.factor.unit:
                if dialect.microseconds_template is None:
                    raise ExportError(
                        f"The export to {dialect.title} cannot compute the linear term of the date "
                        f"{term.column.name!r}. Use the dialect of your engine."
                    )
                value = dialect.microseconds_template.format(value)
            value = self._format_clip(f"COALESCE({value}, {dialect.format_literal(fill_value)})", low, high)
            if origin:
                value = f"({value} - {dialect.format_literal(origin)})"
            amount += (
                f" * ({value} / {dialect.format_literal(divisor)})" if term.factor.unit else f" * {value}"
            )
        return f"CASE WHEN {' AND '.join(conditions)} THEN {amount} ELSE 0 END" if conditions else amount

    def _format_clip(self, value: str, low: float, high: float) -> str:
        dialect = self.dialect
        value = f"{dialect.greatest_function}({value}, {dialect.format_literal(low)})"
        return f"{dialect.least_function}({value}, {dialect.format_literal(high)})"

    def _format_probability(self, logits: list[str], own_logit: str) -> str:
        differences = (f"{logit} - {own_logit}" for logit in logits if logit != own_logit)
        exponentials = (
            f"EXP({self._format_clip(text, -_MAX_EXPONENT, _MAX_EXPONENT)})" for text in differences
        )
        return f"1 / (1 + {' + '.join(exponentials)})"

    def _generate_decision(self, logits: list[str], probability_names: list[str]) -> Iterator[str]:
        """Yield a CASE expression, without its END, for the first class with the best criterion."""
        criteria, function = logits, self.dialect.greatest_function
        if self.tree.costs is not None:
            criteria = [
                self._format_expected_cost(costs, probability_names)
                for costs in zip(*self.tree.costs, strict=True)
            ]
            function = self.dialect.least_function
        yield f"  CASE {function}({', '.join(criteria)})"
        for criterion, label in zip(criteria, self.tree.classes, strict=True):
            yield f"    WHEN {criterion} THEN {self.dialect.format_literal(label)}"

    def _format_expected_cost(self, costs: Iterable[float], probability_names: list[str]) -> str:
        pairs = zip(costs, probability_names, strict=True)
        return (
            " + ".join(f"{self.dialect.format_literal(cost)} * t.{name}" for cost, name in pairs if cost)
            or "0"
        )
