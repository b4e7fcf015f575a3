"""The CTK and qMRML widgets that the panels use, with only the members that the real ones have."""

import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets


def stored(kind, default, changed=None):
    key = object()

    def write(self, value):
        self.__dict__[key] = value
        if changed:
            getattr(self, changed)()

    return QtCore.pyqtProperty(kind, lambda self: self.__dict__.get(key, default), write)


class ctkCollapsibleButton(QtWidgets.QWidget):
    text = stored(str, "")
    collapsed = stored(bool, False, "_fold")

    def __init__(self):
        super().__init__()
        self.setContentsMargins(0, 24, 0, 0)

    def _fold(self):
        self.setMaximumHeight(24 if self.collapsed else QtWidgets.QWIDGETSIZE_MAX)
        self.setMinimumHeight(24 if self.collapsed else 0)

    def paintEvent(self, event):
        painter = QtGui.QPainter(self)
        painter.fillRect(0, 0, self.width(), 23, self.palette().mid().color().lighter(120))
        painter.drawText(8, 16, f"{'▸' if self.collapsed else '▾'} {self.text}")


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files = 1, 2
    currentPathChanged = QtCore.pyqtSignal(str)
    filters = stored(int, 0)

    def __init__(self):
        super().__init__()
        self._edit, layout = QtWidgets.QLineEdit(), QtWidgets.QHBoxLayout(self)
        self._edit.textChanged.connect(self.currentPathChanged)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._edit)
        layout.addWidget(QtWidgets.QToolButton(text="…"))

    currentPath = QtCore.pyqtProperty(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))


class qMRMLNodeComboBox(QtWidgets.QWidget):
    currentNodeChanged = QtCore.pyqtSignal(object)
    nodeTypes = stored("QStringList", [])
    showChildNodeTypes, addEnabled, removeEnabled, selectNodeUponCreation = (stored(bool, True) for _ in range(4))
    noneEnabled = stored(bool, False)
    currentNodeID = QtCore.pyqtProperty(str, lambda self: self._current.GetID() if self._current else "")

    def __init__(self):
        super().__init__()
        self._current, self._scene, self._combo = None, None, QtWidgets.QComboBox()
        QtWidgets.QHBoxLayout(self).addWidget(self._combo)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            observers.append(scene.AddObserver(event, lambda *event: self.setCurrentNode(self._current)))
        self.setCurrentNode(None)

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        nodes = [node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind)]
        nodes = [node for node in nodes if self.showChildNodeTypes or node.GetClassName() in self.nodeTypes]
        if node is not None and not isinstance(node, vtk.vtkObject):
            raise TypeError(node)
        node = node if node in nodes else None if self.noneEnabled or not nodes else nodes[0]
        self._combo.clear()
        self._combo.addItem(node.GetName() if node else "None")
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)


observers = []
"""The scene's observers that selectors added, so that a test can remove them."""
