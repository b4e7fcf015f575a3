"""The small widgets that the panels are built from."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

from medseg_attention.errors import MedSegError


def section(
    layout: qt.QLayout, title: str, *, collapsed: bool = False
) -> tuple[ctk.ctkCollapsibleButton, qt.QFormLayout]:
    """Add a folding section, and return it with its form."""
    box = ctk.ctkCollapsibleButton()
    box.text = title
    layout.addWidget(box)
    form = qt.QFormLayout(box)
    box.collapsed = collapsed
    return box, form


def button(text: str, tip: str, action: Callable[[], Any]) -> qt.QPushButton:
    """Return a push button."""
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.connect("clicked()", action)
    return widget


def row(*widgets: qt.QWidget) -> qt.QHBoxLayout:
    """Return widgets side by side."""
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def note(style: str = "") -> qt.QLabel:
    """Return a label that wraps, and never takes its text for markup."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)
    label.wordWrap = True
    label.styleSheet = style
    label.visible = False
    return label


def say(label: qt.QLabel, text: str) -> None:
    """Show a note's text, or hide it if there is none."""
    label.text = text
    label.visible = bool(text)


def nodeSelector(nodeType: str, tip: str, *, optional: bool = False) -> slicer.qMRMLNodeComboBox:
    """Return a list of the scene's nodes of one type."""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = [nodeType]
    selector.showChildNodeTypes = False
    selector.addEnabled = selector.removeEnabled = selector.selectNodeUponCreation = False
    selector.noneEnabled = optional
    selector.toolTip = tip
    selector.setMRMLScene(slicer.mrmlScene)
    return selector


def pathField(tip: str, *, folder: bool = True) -> ctk.ctkPathLineEdit:
    """Return a field for a folder or a file."""
    field = ctk.ctkPathLineEdit()
    field.filters = ctk.ctkPathLineEdit.Dirs if folder else ctk.ctkPathLineEdit.Files
    field.toolTip = tip
    return field


def chosenPath(field: ctk.ctkPathLineEdit, what: str) -> Path:
    """Return a field's path, which must be filled in."""
    if not field.currentPath.strip():
        raise MedSegError(f"Choose {what} first.")
    return Path(field.currentPath).expanduser()


def fill(combo: qt.QComboBox, entries: dict[str, str], current: str | None = None) -> None:
    """Give a list new entries, from key to text, without a signal. It keeps its choice unless `current` is given."""
    keys = list(entries)
    current = current or combo.currentData
    blocked = combo.blockSignals(True)
    combo.clear()
    for key, text in entries.items():
        combo.addItem(text, key)
    combo.setCurrentIndex(keys.index(current) if current in keys else 0)
    combo.blockSignals(blocked)


def openFile(path: Path) -> None:
    """Open a file in the system's own program."""
    if not path.is_file():
        raise MedSegError(f"There is no {path.name} yet.")
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
