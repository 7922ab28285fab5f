"""Exports of a fitted tree. Every function takes a `Tree` or a fitted estimator.

For people:
    text.py             `to_text`, `to_rules` and `rules_table`
    svg/, png.py, dot.py  diagrams
    report/             the HTML report
    estimates.py        the value and interval that diagrams and the report show for a node
    colors.py           their color palette

For scoring without mdltree:
    lowering.py         the tree as nested predicates, from which every format below is generated
    input_types.py      the input types that the formats share, and their header comment
    sql.py, sql_dialects.py, sql_expressions.py, sql_literals.py
    python.py, onnx.py, pmml.py, pmml_expressions.py

validation.py rejects the models and values that a format cannot represent.
"""

import lazy_loader

# The names are listed in __init__.pyi. Each loads on first use, so text output never imports Jinja or ONNX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
