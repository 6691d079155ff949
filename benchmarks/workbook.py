"""A workbook of 12 methods and 1,000 steps, beside libraries that only write the same cells."""

import io

import openpyxl
import xlsxwriter

import talweg as tw
from benchmarks import timing
from talweg.rules.methods import RULES
from talweg.views.workbook import write_workbook

STEPS = 1000


def main() -> None:
    race = tw.compare("rosenbrock", [kind(lr=1e-4) for kind in RULES.values()], steps=STEPS)
    write_workbook(race, file := io.BytesIO())
    formulas, values = (
        [list(sheet.values) for sheet in openpyxl.load_workbook(file, True, data_only=stored)]
        for stored in (False, True)
    )
    sheets = [
        [
            (row, column, text, value)
            for row, pair in enumerate(zip(texts, numbers, strict=True))
            for column, (text, value) in enumerate(zip(*pair, strict=True))
            if str(text).startswith("=")
        ]
        for texts, numbers in zip(formulas, values, strict=True)
    ]

    def only_cells() -> None:
        with xlsxwriter.Workbook(io.BytesIO(), {"in_memory": True}) as book:
            look = book.add_format({"num_format": "0.00000"})
            for cells in sheets:
                write = book.add_worksheet().write_formula
                for row, column, text, value in cells:
                    write(row, column, text, look, value)

    def only_formulas() -> None:
        book = openpyxl.Workbook(write_only=True)
        for rows in formulas:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(io.BytesIO())

    contenders = {
        "talweg: derives the formulas, computes their values, and adds 26 charts": lambda: (
            write_workbook(race, io.BytesIO())
        ),
        "XlsxWriter, given the formulas and their values": only_cells,
        "openpyxl, given the formulas; it stores no values": only_formulas,
    }
    times = timing.race(contenders, rounds=3, before=lambda _: None)
    ours = next(iter(times.values()))
    timing.table(
        f"{len(RULES)} methods × {STEPS:,} steps on Rosenbrock's function: "
        f"{sum(map(len, sheets)):,} formulas, {len(file.getvalue()) / 1e6:.1f} MB",
        ["Writer", "Time", "talweg's time over this"],
        ([name, timing.duration(time), f"{ours / time:.2f}"] for name, time in times.items()),
    )


if __name__ == "__main__":
    main()
