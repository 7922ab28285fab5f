"""Conversion of text to values.

text                         Dictionary-encoded text, digit patterns and missing-value tokens
numbers, dates, categories   One module per column type
column_parser                `ColumnParser`, which applies the inferred settings to any batch of a column
"""
