"""The first sheet, which sets the methods side by side, and the charts of every sheet.

All charts draw from this sheet's copy of the paths. A chart shows an error as 0, and one huge value
flattens all else, so the copy has #N/A for such points, which a chart leaves out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from talweg.objectives.callables import Array
from talweg.objectives.formula import Formula
from talweg.views.workbook.method import PANEL, TOP, Method, task
from talweg.views.workbook.page import CHART_ROWS, COLUMN_PIXELS, ROW_PIXELS, Page, Series, stored
from talweg.views.workbook.table import POINT, VALUE

_SHOWN = 6  # variables in the summary
_TALL = 24  # rows that this sheet's charts take


class Comparison:
    """The first sheet. Its copy of the paths has blocks of columns: f, then up to two variables."""

    def __init__(
        self, page: Page, formula: Formula, methods: Sequence[Method], pages: Sequence[Page]
    ) -> None:
        self.page, self.formula, self.methods, self.pages = page, formula, methods, pages
        self.steps = methods[0].steps
        self.blocks = ["f", *formula.variables[:2]]
        self.charts = TOP + len(methods) + 2
        self.first = self.charts + _TALL + 5
        self.f = [method.values[1:, method.table.group(VALUE)[0]] for method in methods]
        self.limit, self.is_logarithmic = _scale(methods, self.f)
        # Below this lies only rounding, and 0 has no place on a logarithmic axis.
        self.floor = float(f"1e{round(math.log10(self.limit)) - 17}")

    def write(self) -> None:
        page, maximize = self.page, all(method.rule.maximize for method in self.methods)
        longest = max(len(method.label) for method in self.methods)
        labels = COLUMN_PIXELS * min(math.ceil((7 * longest + 16) / COLUMN_PIXELS), 4)
        page.sheet.set_column_pixels(0, 0, labels)
        page.sheet.set_column_pixels(1, len(self.blocks) * len(self.methods) + 12, COLUMN_PIXELS)
        page.text(0, 0, "The methods compared", "title")
        hint = "Each method has its own sheet. Edit a yellow cell there, and this sheet follows."
        page.text(1, 0, hint, "note")
        page.text(2, 0, f"{task(self.formula, maximize)}, in {self.steps:,} steps", "equation")
        self._write_summary()
        self._write_paths()
        size, everyone = (5 * COLUMN_PIXELS + labels, _TALL * ROW_PIXELS), range(len(self.methods))
        self._draw(page, everyone, [(self.charts, 0), (self.charts, 6)], size)
        page.sheet.print_area(0, 0, self.charts + _TALL, 10 + labels // COLUMN_PIXELS)
        for place, own in enumerate(self.pages):
            size = (5 * COLUMN_PIXELS, CHART_ROWS * ROW_PIXELS)
            self._draw(own, [place], [(TOP, PANEL + 5 * i) for i in range(3)], size)

    def _write_summary(self) -> None:
        page, variables = self.page, self.formula.variables[:_SHOWN]
        heads = ["First rate", *(f"Final {v}" for v in variables), "Final f", "Best f", "At step"]
        page.text(TOP, 0, "Method", "left head")
        for column, head in enumerate(heads, 1):
            page.text(TOP, column, head, "head")
        for row, (method, own, f) in enumerate(
            zip(self.methods, self.pages, self.f, strict=True), TOP + 1
        ):
            page.sheet.write_url(row, 0, f"internal:'{own.name}'!A1", page.looks["link"])
            page.label(row, 0, own, method.label, "link")
            rate = own.address(method.first, method.rate)
            page.formula(row, 1, rate, method.values[1, method.rate], "number")
            last, value = method.first + self.steps, method.table.group(VALUE)[0]
            finals = [*method.table.group(POINT)[:_SHOWN], value]
            cells = [(own.address(last, i), method.values[-1, i], "number") for i in finals]
            every_f = f"'{own.name}'!{xl_range_abs(method.first, value, last, value)}"
            at = int(f.argmax() if method.rule.maximize else f.argmin())
            best, is_whole = xl_rowcol_to_cell(row, len(heads) - 1), np.isfinite(f).all()
            extreme = "MAX" if method.rule.maximize else "MIN"
            cells.append((f"{extreme}({every_f})", f[at] if is_whole else np.nan, "number"))
            cells.append((f"MATCH({best},{every_f},0)-1", at if is_whole else np.nan, "count"))
            for column, (text, number, look) in enumerate(cells, 2):
                result = number if np.isfinite(number) else "diverged"
                page.formula(row, column, f'IFERROR({text},"diverged")', result, look)
        page.numbers(TOP + 1, 1, TOP + len(self.methods), len(heads) - 1)

    def _write_paths(self) -> None:
        page, first, count = self.page, self.first, len(self.methods)
        page.text(first - 4, 0, "The charts leave out points where |f| is above", "note")
        page.number(first - 4, 4, self.limit, "input")
        floor = f" Values below {self.floor:g} are drawn as that." * self.is_logarithmic
        page.text(first - 4, 5, f"and above ten times its first value.{floor}", "aside")
        page.book.define_name(f"'{page.name}'!limit", f"={page.address(first - 4, 4)}")
        page.text(first - 2, 0, "", "band")
        page.text(first - 1, 0, "step", "head")
        page.number(first, 0, 0, "count")
        for step in range(1, self.steps + 1):
            page.formula(first + step, 0, f"A{first + step}+1", step, "count")

        write, number = page.sheet.write_formula, page.looks["number"]
        for place, (method, own) in enumerate(zip(self.methods, self.pages, strict=True)):
            f = self.f[place]
            is_shown = np.isfinite(f) & (np.abs(f) <= np.fmax(self.limit, 10 * abs(f[0])))
            self._mention_gaps(own, 1 + place, bool(is_shown.all()))
            sources = [*method.table.group(VALUE), *method.table.group(POINT)[:2]]
            for block, source in enumerate(sources):
                column = 1 + block * count + place
                title = "" if place else self.blocks[block]
                page.text(first - 2, column, title, "band" if place else "group")
                page.label(first - 1, column, own, method.label, "head")
                cell, values = (
                    f"'{own.name}'!{xl_col_to_name(source)}{{0}}",
                    method.values[1:, source],
                )
                if block:
                    pattern = f"=IF(ISNUMBER({xl_col_to_name(1 + place)}{{1}}),{cell},NA())"
                else:
                    shown = f"MAX({cell},{self.floor})" if self.is_logarithmic else cell
                    values = np.maximum(f, self.floor) if self.is_logarithmic else f
                    # The limit follows the start, so that one further out doesn't empty the charts.
                    test = f"ABS({cell})<=MAX(limit,10*ABS({own.address(method.first, source)}))"
                    pattern = f"=IF(IFERROR({test},FALSE),{shown},NA())"
                for step, (value, ok) in enumerate(zip(values.tolist(), is_shown, strict=True)):
                    text = pattern.format(method.first + step + 1, first + step + 1)
                    write(first + step, column, text, number, stored(value) if ok else "#N/A")
        page.numbers(first, 1, first + self.steps, len(self.blocks) * count)

    def _mention_gaps(self, own: Page, column: int, is_whole: bool) -> None:
        cells = xl_range_abs(self.first, column, self.first + self.steps, column)
        note = (
            f"The charts leave out undefined points, and those past the limit on {self.page.name}."
        )
        text = f'IF(COUNT({self.page.name}!{cells})>{self.steps}," ","{note}")'
        own.formula(TOP + CHART_ROWS, PANEL, text, " " if is_whole else note, "aside")

    def _draw(
        self,
        page: Page,
        places: Sequence[int],
        corners: Sequence[tuple[int, int]],
        size: tuple[int, int],
    ) -> None:
        """Chart f, the path and, in a third corner, a rate that changes."""
        home, first, count = self.page.name, self.first, len(self.methods)

        def data(block: int | None, place: int) -> list[Any]:
            column = 0 if block is None else 1 + block * count + place
            return [home, first, column, first + self.steps, column]

        def axis(block: int | None) -> dict[str, Any]:
            if block is None:
                return {"name": "steps taken", "min": 0, "max": self.steps}
            # By reference, because XlsxWriter would read some names as formulas.
            named = {"name": [home, first - 2, 1 + block * count]}
            is_log = block == 0 and self.is_logarithmic
            return named | ({"log_base": 10, "num_format": "0E+0"} if is_log else {})

        path = ("The path", 1, 2) if len(self.blocks) > 2 else ("The point at each step", None, 1)
        charts = [("The value at each step", None, 0), path]
        for corner, (title, across, up) in zip(corners, charts, strict=False):
            lines = [
                Series([home, TOP + 1 + place, 0], data(across, place), data(up, place), place)
                for place in places
            ]
            axes = (axis(across), axis(up))
            page.chart(corner, size, title, axes, lines, legend=page is self.page)
        if len(corners) > 2 and callable((method := self.methods[places[0]]).rule.lr):
            top, bottom = method.first, method.first + self.steps - 1
            k, rate = ([page.name, top, i, bottom, i] for i in (0, method.rate))
            line = Series([page.name, top - 2, method.rate], k, rate, places[0])
            page.chart(
                corners[2], size, "The rate at each step", (axis(None), {"name": "rate"}), [line]
            )


def _scale(methods: Sequence[Method], values: Sequence[Array]) -> tuple[float, bool]:
    """The largest |f| worth drawing, and whether f falls so near 0 that it needs a log axis."""
    signs = [-1 if method.rule.maximize else 1 for method in methods]
    gained = [f for f, sign in zip(values, signs, strict=True) if sign * f[-1] < sign * f[0]]
    sound = np.concatenate([f for f in gained if np.isfinite(f).all()] + [f[:1] for f in values])
    sound = sound[np.isfinite(sound)]
    largest = float(np.abs(sound).max(initial=0)) or 1.0
    is_positive = all((f[np.isfinite(f)] > -1e-12 * largest).all() for f in values)
    falls = bool(gained) and sound.min(initial=largest) < 1e-3 * largest and largest > 1e-20
    return float(f"{min(10 * largest, 1e300):.0e}"), bool(is_positive and falls and min(signs) > 0)
