"""The SVG diagram of a tree, drawn without Graphviz. All lengths are in pixels.

text_metrics.py   text styles, text size and line wrapping
labels.py         the text of edges, terminal nodes and tooltips
layout.py         which edges are drawn, and their coordinates
markup.py         SVG elements
top_down.py       the diagram with a box for each node, and the root at the top
render.py         `to_svg`: a layout as an SVG document
"""
