"""Turns a checked specification into a Plotly figure and the code that draws it. No model-written code runs here."""

from calliope.charts.default import default_spec
from calliope.charts.figure import Chart, Drawing, draw
from calliope.charts.reading import parse_spec
from calliope.charts.spec import ChartSpec

__all__ = ["Chart", "ChartSpec", "Drawing", "default_spec", "draw", "parse_spec"]
