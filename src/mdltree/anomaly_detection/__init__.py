"""Anomaly detection: the values that have the highest surprisal given the rest of their row.

detector.py   `anomalies` and `find_anomalies`: fit a tree for each column, then score and rank the values
surprisal.py  The surprisal of each value in a group of rows
result.py     `Anomaly`, the result type, and its text
"""
