"""Measurements as two tables. A click on a row with a position moves the views there."""

from collections.abc import Sequence

import qt

from medseg_attention.measurements.results import POSITION, Cell, Measurements
from medseg_attention.reports import table_cells, value_rows

from . import Controls, Views
from .Status import WARNING_STYLE

_ROW_PIXELS = 22


def _table() -> qt.QTableWidget:
    table = qt.QTableWidget()
    table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    table.verticalHeader().visible = False
    table.verticalHeader().minimumSectionSize = table.verticalHeader().defaultSectionSize = _ROW_PIXELS
    table.horizontalHeader().stretchLastSection = True
    table.horizontalHeader().setDefaultAlignment(qt.Qt.AlignLeft)
    table.visible = False
    return table


def _fill(table: qt.QTableWidget, titles: Sequence[str], rows: Sequence[Sequence[str]], shownRows: int) -> None:
    table.rowCount, table.columnCount = len(rows), len(titles)
    table.setHorizontalHeaderLabels(list(titles))
    for rowIndex, cells in enumerate(rows):
        for column, text in enumerate(cells):
            table.setItem(rowIndex, column, qt.QTableWidgetItem(text))
    table.resizeColumnsToContents()
    table.setFixedHeight(_ROW_PIXELS * min(len(rows), shownRows) + table.horizontalHeader().sizeHint.height() + 20)
    table.visible = bool(rows)


class MeasurementView:
    """The warnings, the single figures, and the lesions, slices or profile."""

    def __init__(self, form: qt.QFormLayout) -> None:
        self.warnings, self.values, self.rows = Controls.note(WARNING_STYLE), _table(), _table()
        self._rows: list[dict[str, Cell]] = []
        self.rows.toolTip = "Click a row to go there."
        self.rows.connect("cellClicked(int,int)", self._jump)
        for widget in (self.warnings, self.values, self.rows):
            form.addRow(widget)

    def show(self, measurements: Measurements) -> None:
        """Show these measurements; empty ones clear the view."""
        Controls.say(self.warnings, "\n".join(measurements.warnings))
        _fill(self.values, ["Measure", "Value", "Unit"], value_rows(measurements), 10)
        self._rows = next(iter(measurements.tables.values()), [])
        titles, cells = table_cells(self._rows, positions=False)
        _fill(self.rows, [title.replace(" (", "\n(") for title in titles], cells, 6)

    def _jump(self, rowIndex: int, column: int) -> None:
        Views.jumpTo([float(self._rows[rowIndex][key] or 0) for key in POSITION])
