import json

import pandas as pd
import plotly.io
from plotly.io.json import to_json_plotly

from calliope.charts import ChartSpec, default_spec, draw


def drawn(frame, ordered=True, **fields):
    """The traces and layout, after checking that the figure is strict JSON and that the code draws the same.

    With no fields, rules choose the chart.
    """
    untouched = frame.copy()
    spec = ChartSpec(**fields) if fields else default_spec(frame)
    chart = draw(spec, frame) if ordered else draw(spec, frame, ordered=False)
    plotly.io.from_json(json.dumps(chart.figure, allow_nan=False))
    names = {"df": frame}
    exec(chart.code, names)
    parts = [trace.to_plotly_json() for trace in names["fig"].data], names["fig"].layout.to_plotly_json()
    assert json.loads(to_json_plotly(parts, engine="json")) == [chart.figure["data"], chart.figure["layout"]]
    pd.testing.assert_frame_equal(frame, untouched)
    return chart.figure["data"], chart.figure["layout"]


def points(traces):
    """Each mark as (series, x, y)."""
    return [
        (trace.get("name", ""), x, y)
        for trace in traces
        for x, y in zip(trace.get("x") or trace["labels"], trace.get("y") or trace["values"], strict=True)
    ]


def axis(traces, layout):
    """The places from left to right, or round the pie, by Plotly's rules."""
    places = list(dict.fromkeys(x for _, x, _ in points(traces)))
    if traces[0]["type"] == "pie":
        by_size = [x for _, x, _ in sorted(points(traces), key=lambda point: -point[2])]
        return by_size if traces[0].get("sort", True) else places
    if layout["xaxis"].get("type") == "category":
        return list(dict.fromkeys([*layout["xaxis"].get("categoryarray", []), *places]))
    return sorted(places)
