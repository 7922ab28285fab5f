"""The HTML report.

sections.py    the content of each section, as text and numbers
size_chart.py  the chart of error against the number of leaves, which size_chart.html draws
html.py        `to_html`, which renders the Jinja template page.html with macros.html, style.css and script.js
"""
