"""The base classes of scripted modules and editor effects, and the editor around the real Segment Editor logic."""

import importlib.util
import unittest
from pathlib import Path
from types import SimpleNamespace

import slicer
from PyQt5 import QtWidgets

from .pythonqt import unwrap


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """The real one adds the developer's buttons."""


class ScriptedLoadableModuleLogic:
    def __init__(self):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()


class Editor:
    """What qMRMLSegmentEditorWidget offers, on the logic that it really uses."""

    def __init__(self):
        self.logic, self.effects = slicer.vtkSlicerSegmentEditorLogic(), {}
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())

    def mrmlSegmentEditorNode(self):
        node = self.logic.GetSegmentEditorNode()
        if node is None or not node.GetScene():
            self.logic.SetSegmentEditorNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
        return self.logic.GetSegmentEditorNode()

    def setSegmentationNode(self, node):
        self.mrmlSegmentEditorNode()
        self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        assert self.logic.GetSegmentationNode(), "the real widget ignores a source volume set before the segmentation"
        self.logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, identifier):
        self.logic.SetCurrentSegmentID(identifier)


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        clone = self.clone()
        slicer.modules.segmenteditor.editor.effects[clone.name] = clone


class qSlicerSegmentEditorScriptedEffect:
    __slots__ = ("_frame", "_self", "name", "perSegment", "requireSegments")

    def __init__(self, parent):
        self._frame = QtWidgets.QWidget()
        self._frame.setLayout(QtWidgets.QFormLayout())

    def setPythonSource(self, path):
        specification = importlib.util.spec_from_file_location(Path(path).parent.name, path)
        module = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        self._self = getattr(module, Path(path).stem)(self)

    def self(self):
        return self._self

    def addOptionsWidget(self, widget):
        self._frame.layout().addRow(unwrap(widget))

    def addLabeledOptionsWidget(self, label, widget):
        self._frame.layout().addRow(label, unwrap(widget))

    def parameterSetNode(self):
        return slicer.modules.segmenteditor.editor.mrmlSegmentEditorNode()

    def saveStateForUndo(self):
        slicer.modules.segmenteditor.editor.logic.SaveStateForUndo()


def module_parent():
    return SimpleNamespace(
        title="", categories=[], dependencies=[], contributors=[], helpText="", acknowledgementText=""
    )
