"""Collects what a cell drew, whether or not it remembered to show it. Nothing here opens a window or waits."""

import functools
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

from . import MAX_CHART_BYTES, MAX_FIGURES
from .imports import after_import
from .places import files_dir, local


class PlotlyCharts:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._charts: list[str] = []
        self._seen: dict[int, object] = {}  # Holds the figures, so that no id is used again.
        after_import("plotly.io._renderers", lambda module: setattr(module, "show", self._show))

    def begin_cell(self) -> None:
        self._charts = []
        self._seen = {id(figure): figure for figure in self._assigned()}

    def add_forgotten(self) -> None:
        for figure in self._assigned():
            if id(figure) not in self._seen and figure.data:
                self._show(figure)

    def take(self) -> list[Any]:
        charts, self._charts, self._seen = self._charts, [], {}
        return [json.loads(chart, parse_constant=lambda _: None) for chart in charts]

    def _show(self, fig: Any, *_: object, **__: object) -> None:
        """Every way of showing a figure ends in plotly.io.show, whose place this takes."""
        import plotly.io

        self._seen[id(fig)] = fig
        chart = plotly.io.to_json(fig)
        if chart in self._charts:
            return
        if len(self._charts) == MAX_FIGURES:
            print(f"[A chart was left out: a cell returns {MAX_FIGURES} at most.]")
        elif sum(len(each.encode(errors="replace")) for each in (*self._charts, chart)) > MAX_CHART_BYTES:
            print(f"[A chart was left out: over {MAX_CHART_BYTES // 10**6} MB. Aggregate or sample its data.]")
        else:
            self._charts.append(chart)

    def _assigned(self) -> list[Any]:
        """Figures in variables, or among the first items of a list or dictionary that is."""
        figure_class = getattr(sys.modules.get("plotly.basedatatypes"), "BaseFigure", None)
        if figure_class is None:
            return []
        candidates: list[object] = []
        for value in list(self._namespace.values()):
            items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            candidates += itertools.islice(items, MAX_FIGURES + 1)
        return [candidate for candidate in candidates if issubclass(type(candidate), figure_class)]


class MatplotlibPictures:
    """Patches the functions, because a back end of our own would be lost to the common `matplotlib.use("Agg")`."""

    def __init__(self) -> None:
        self._shown: list[Any] = []
        self._saved: list[Any] = []
        after_import("matplotlib.figure", lambda module: self._patch_figure(module.Figure))
        after_import("matplotlib.pyplot", self._patch_pyplot)

    def finish_cell(self, *, failed: bool) -> None:
        """Writes the PNG files only now, since a cell may show a figure first and save it afterwards."""
        left_open = self._close_all()
        drawn = dict.fromkeys(self._shown if failed else self._shown + left_open)  # A failed cell's are half drawn.
        unsaved = [figure for figure in drawn if figure not in self._saved and not _blank(figure)]
        try:
            for figure in unsaved[:MAX_FIGURES]:
                paths = (files_dir() / f"figure-{number}.png" for number in itertools.count(1))
                figure.savefig(next(path for path in paths if not os.path.lexists(path)), bbox_inches="tight")
            if len(unsaved) > MAX_FIGURES:
                print(f"[Only the first {MAX_FIGURES} of {len(unsaved)} figures were saved.]")
        finally:
            self._shown, self._saved = [], []

    def _patch_pyplot(self, pyplot: Any) -> None:
        pyplot.show = lambda *_, **__: self._shown.extend(self._close_all())

    def _patch_figure(self, figure_class: Any) -> None:
        save = figure_class.savefig

        @functools.wraps(save)
        def savefig(figure: Any, fname: Any, **options: Any) -> None:
            if _blank(figure) and self._shown:  # plt.savefig() after plt.show() means the figure that was shown.
                figure = self._shown[-1]
            save(figure, fname := local(fname), **options)
            target = fname if isinstance(fname, str | os.PathLike) else getattr(fname, "name", None)
            if isinstance(target, str | os.PathLike) and Path(target).resolve().is_relative_to(files_dir()):
                self._saved.append(figure)

        figure_class.savefig = savefig
        figure_class.show = figure_class._ipython_display_ = lambda figure, *_, **__: self._shown.append(figure)

    def _close_all(self) -> list[Any]:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return []
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
        pyplot.close("all")
        return figures


def _blank(figure: Any) -> bool:
    return len(figure.get_children()) == 1  # Its background.
