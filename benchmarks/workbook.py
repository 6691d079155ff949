"""A workbook of 12 methods and 1,000 steps, beside XlsxWriter writing only the same formulas."""

import io
from collections import defaultdict
from unittest import mock

import xlsxwriter
from xlsxwriter.worksheet import Worksheet

import talweg as tw
from benchmarks import timing
from talweg.rules.methods import RULES
from talweg.views.workbook import write_workbook

STEPS = 1000


def main() -> None:
    race = tw.compare("rosenbrock", [kind(lr=1e-4) for kind in RULES.values()], steps=STEPS)
    sheets = defaultdict(list)
    with mock.patch.object(Worksheet, "write_formula", lambda s, *cell: sheets[s].append(cell)):
        write_workbook(race, io.BytesIO())

    def whole() -> None:
        write_workbook(race, io.BytesIO())

    def only_cells() -> None:
        with xlsxwriter.Workbook(io.BytesIO(), {"in_memory": True}) as book:
            look = book.add_format({"num_format": "0.00000"})
            for cells in sheets.values():
                write = book.add_worksheet().write_formula
                for row, column, formula, _, value in cells:
                    write(row, column, formula, look, value)

    contenders = {
        "talweg: derives the formulas, computes their values, and adds the charts": whole,
        "XlsxWriter alone, given the formulas and their values": only_cells,
    }
    times = timing.race(contenders, rounds=3, before=lambda _: None)
    floor = min(times.values())
    timing.table(
        f"A workbook of {len(RULES)} methods × {STEPS:,} steps on Rosenbrock's function "
        f"({sum(map(len, sheets.values())):,} formulas)",
        ["Writer", "Time", "Over the fastest"],
        ([name, timing.duration(time), f"{time / floor:.2f}"] for name, time in times.items()),
    )


if __name__ == "__main__":
    main()
