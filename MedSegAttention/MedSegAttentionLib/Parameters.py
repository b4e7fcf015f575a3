"""Keeping widgets and a parameter node alike, so that choices survive saving the scene."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

_KINDS = {
    "qMRMLNodeComboBox": ("currentNodeChanged(vtkMRMLNode*)", "currentNodeID"),
    "QComboBox": ("currentIndexChanged(int)", "currentData"),
    "QCheckBox": ("toggled(bool)", "checked"),
    "QDoubleSpinBox": ("valueChanged(double)", "value"),
    "QLineEdit": ("editingFinished()", "text"),
    "ctkPathLineEdit": ("currentPathChanged(QString)", "currentPath"),
}


class Parameters(slicer.util.VTKObservationMixin):
    """Each bound widget writes its own entry when the user changes it; a loaded or closed scene resets them all."""

    def __init__(self, parameterNode: Callable[[], slicer.vtkMRMLScriptedModuleNode]) -> None:
        super().__init__()
        self._node = parameterNode
        self._bound: dict[str, tuple[qt.QWidget, Any, Callable[[], None]]] = {}
        self._restoring = False
        for event in (slicer.mrmlScene.EndImportEvent, slicer.mrmlScene.EndCloseEvent):
            self.addObserver(slicer.mrmlScene, event, self.restore)

    def bind(self, name: str, widget: qt.QWidget, changed: Callable[[], None] = lambda: None) -> qt.QWidget:
        """Tie a widget to an entry, and return it. Bind first those whose `changed` fills later ones."""
        signal, attribute = _KINDS[widget.className()]
        self._bound[name] = (widget, getattr(widget, attribute), changed)

        def slot() -> None:
            scene = slicer.mrmlScene
            if not (self._restoring or scene.IsBatchProcessing() or scene.IsImporting() or scene.IsClosing()):
                self.store(name)
                changed()

        widget.connect(signal, lambda *arguments: slot())
        return widget

    def store(self, *names: str) -> None:
        """Write widgets' values to the node; by default, all of them."""
        for name in names or self._bound:
            widget = self._bound[name][0]
            attribute = _KINDS[widget.className()][1]
            value = getattr(widget, attribute)
            if attribute == "currentNodeID":
                self._node().SetNodeReferenceID(name, value or None)
            else:
                self._node().SetParameter(name, "" if value is None else str(value))

    def restore(self, *event: Any) -> None:
        """Set the widgets from the node."""
        node, self._restoring = self._node(), True
        try:
            for name, (widget, default, changed) in self._bound.items():
                attribute, text = _KINDS[widget.className()][1], node.GetParameter(name)
                if attribute == "currentNodeID":
                    if node.GetNodeReference(name) or widget.noneEnabled:
                        widget.setCurrentNode(node.GetNodeReference(name))
                elif attribute == "currentData":
                    widget.setCurrentIndex(max(widget.findData(text), 0))
                elif not text:
                    setattr(widget, attribute, default)
                else:
                    setattr(widget, attribute, text == "True" if attribute == "checked" else type(default)(text))
                changed()
        finally:
            self._restoring = False
