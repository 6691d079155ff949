"""The look that all sheets share, and the only ways in which text, numbers and charts get in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlsxwriter.utility import xl_rowcol_to_cell

from talweg.views.scene import style
from talweg.views.workbook.grammar import storable

COLUMN_PIXELS, ROW_PIXELS = 88, 20
CHART_ROWS = 16

_INK, _GREY, _RULE, _TINT = "#1F3552", "#666666", "#C9D1DB", "#E8EDF3"
_NUMBER = {"num_format": "0.00000"}
_INPUT = {"bg_color": "#FFF6CC", "font_color": "#0033CC", "border": 1, "border_color": _RULE}
_HEAD = {"bold": True, "font_color": "#FFFFFF", "bg_color": _INK}
_FORMATS: dict[str, dict[str, Any]] = {
    "plain": {},
    "title": {"bold": True, "font_size": 18, "font_color": _INK},
    "note": {"font_color": _GREY},
    "aside": {"font_color": _GREY, "indent": 1},
    "section": {"bold": True, "font_color": _INK, "bottom": 1, "bottom_color": _INK},
    "equation": {"font_name": "Cambria"},
    "group": {"font_color": _INK, "bg_color": _TINT, "indent": 1, "left": 1, "left_color": _RULE},
    "band": {"bg_color": _TINT},
    "head": {**_HEAD, "align": "right", "shrink": True},
    "left head": _HEAD,
    "link": {"font_color": _INK, "underline": 1},
    "count": {"num_format": "0", "align": "right"},
    "number": {**_NUMBER, "align": "right"},
    "key number": {**_NUMBER, "bg_color": "#F3F6FA"},
    "input": _INPUT,
    "right note": {"font_color": _GREY, "align": "right"},
    # The rest are for conditional formats.
    "scientific": {"num_format": "0.000E+00"},
    "faint": {"font_color": "#A6A6A6"},
    "warning": {"font_color": "#C00000", "bold": True},
}
_MARKERS = ("circle", "square", "triangle", "diamond")


class Series(NamedTuple):
    """A line in a chart. Each range is [sheet, first row, first column, last row, last column]."""

    name: Sequence[Any]
    across: Sequence[Any]
    up: Sequence[Any]
    place: int  # which colour it takes


class _Exact(float):
    """XlsxWriter writes 16 digits, but a float needs 17, and a chaotic run magnifies the last."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).removesuffix(".0")


def formats(book: Any) -> dict[str, Any]:
    return {name: book.add_format(properties) for name, properties in _FORMATS.items()}


class Page:
    """A worksheet. Rows and columns count from 0."""

    def __init__(self, book: Any, looks: dict[str, Any], name: str) -> None:
        self.book, self.looks, self.name = book, looks, name
        self.has_live_title = False
        self.sheet = sheet = book.add_worksheet(name)
        sheet.hide_gridlines(2)
        sheet.set_row(0, 28)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_margins(0.5, 0.5, 0.5, 0.7)
        sheet.set_footer("&L&A&R&P / &N")

    def address(self, row: int, column: int) -> str:
        """A cell of this sheet, as another sheet's formula writes it."""
        return f"'{self.name}'!{xl_rowcol_to_cell(row, column, True, True)}"

    def text(self, row: int, column: int, text: str, look: str = "plain", span: int = 1) -> None:
        """Write text that stays text. Its look goes on over `span` columns."""
        # XlsxWriter takes <r>...</r> for rich text that is XML already.
        self.sheet.write_string(row, column, text + " " * text.endswith("</r>"), self.looks[look])
        for further in range(column + 1, column + span):
            self.sheet.write_blank(row, further, None, self.looks[look])

    def label(self, row: int, column: int, source: "Page", title: str, look: str) -> None:
        """Repeat another sheet's title."""
        if source.has_live_title:
            self.formula(row, column, source.address(0, 0), title, look)
        else:
            self.text(row, column, title, look)

    def number(self, row: int, column: int, value: float, look: str) -> None:
        self.sheet.write_number(row, column, _Exact(storable(value)), self.looks[look])

    def formula(self, row: int, column: int, formula: str, value: float | str, look: str) -> None:
        """Write a formula, and the value that shows until a spreadsheet recalculates."""
        if not isinstance(value, str):
            value = stored(float(value))
        self.sheet.write_formula(row, column, f"={formula}", self.looks[look], value)

    def when(self, box: Sequence[int], condition: str, look: str) -> None:
        """Change the look of the cells in a box for which a condition on `#` holds."""
        criteria = "=" + condition.replace("#", xl_rowcol_to_cell(box[0], box[1]))
        options = {"type": "formula", "criteria": criteria, "format": self.looks[look]}
        self.sheet.conditional_format(*box, options)

    def numbers(self, *box: int) -> None:
        """Show the tiny and the huge numbers in a box with an exponent, and its errors faintly."""
        self.when(box, "ISERROR(#)", "faint")
        self.when(box, "IF(ISNUMBER(#),AND(#<>0,OR(ABS(#)<0.001,ABS(#)>=10000)))", "scientific")

    def chart(
        self,
        corner: tuple[int, int],
        pixels: tuple[int, int],
        title: str,
        axes: tuple[dict[str, Any], dict[str, Any]],
        lines: Sequence[Series],
        *,
        legend: bool = False,
    ) -> None:
        chart = self.book.add_chart({"type": "scatter", "subtype": "straight_with_markers"})
        for name, across, up, place in lines:
            colour, dashed, _ = style(place)
            dot = {"size": 4, "fill": {"color": colour}, "border": {"color": colour}}
            is_sparse = len(lines) * (up[3] - up[1]) <= 150
            series = {
                "name": list(name),
                "categories": list(across),
                "values": list(up),
                "line": {"color": colour, "width": 1.5, "dash_type": "dash" if dashed else "solid"},
                "marker": {"type": _MARKERS[place % 4], **dot} if is_sparse else {"type": "none"},
            }
            chart.add_series(series)
        small = {"size": 9, "color": _GREY, "bold": False}
        axis = {
            "name_font": {**small, "size": 10},
            "num_font": small,
            "num_format": "General",
            "label_position": "low",
            "major_tick_mark": "none",
            "line": {"color": "#A6A6A6"},
            "major_gridlines": {"visible": True, "line": {"color": "#E7E7E7", "width": 0.5}},
        }
        chart.set_x_axis(axis | axes[0])
        chart.set_y_axis(axis | axes[1])
        chart.set_title({"name": title, "name_font": {"size": 11, "color": _INK}})
        chart.set_legend({"position": "bottom", "font": small} if legend else {"none": True})
        chart.set_chartarea({"border": {"color": _RULE}})
        chart.set_size({"width": pixels[0] - 10, "height": pixels[1]})
        self.sheet.insert_chart(*corner, chart, {"x_offset": 4, "description": title})


def stored(value: float) -> float | str:
    value = storable(value)
    return value if value == value else "#NUM!"
