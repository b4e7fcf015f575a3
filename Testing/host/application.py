"""Starts the host, and plays the user: dialogs take their answers from `user`."""

import os
import sys
import tempfile
import time
import types
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import slicer
import slicer.util
import vtk
from PyQt5 import QtCore, QtWidgets

from . import pythonqt, scripted, widgets

user = SimpleNamespace(answers=[], questions=[], opened=[], module="")
_kept = SimpleNamespace(logics={})


def _answer(question):
    user.questions.append(question)
    return user.answers.pop(0)


class Application(QtCore.QObject):
    startupCompleted = QtCore.pyqtSignal()
    slicerUserSettingsFilePath = QtCore.pyqtProperty(str, lambda self: str(Path(_kept.folder.name, "Slicer.ini")))

    def layoutManager(self):
        """There is no main window, as in Slicer's generic tests."""

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def applicationLogic(self):
        return _kept.application_logic


class Dialogs:
    class QFileDialog:
        getExistingDirectory = staticmethod(lambda parent, title: _answer(title))
        getOpenFileName = getSaveFileName = staticmethod(lambda parent, title, name, pattern: _answer(title))

    class QDesktopServices:
        openUrl = staticmethod(lambda url: user.opened.append(url.toLocalFile()))

    class QSettings(QtCore.QSettings):
        def __init__(self):
            super().__init__(slicer.app.slicerUserSettingsFilePath, QtCore.QSettings.IniFormat)


def _module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
    return sys.modules[name]


def start():
    """Make `slicer`, `qt` and `ctk` what a scripted module expects. A second call does nothing."""
    if "qt" in sys.modules:
        return
    _kept.qt, _kept.folder = QtWidgets.QApplication([]), tempfile.TemporaryDirectory()
    sys.modules["qt"] = pythonqt.qt_module(Dialogs)
    strict = pythonqt.strict_class
    _module(
        "ctk",
        ctkCollapsibleButton=strict(widgets.ctkCollapsibleButton),
        ctkPathLineEdit=strict(widgets.ctkPathLineEdit),
    )
    slicer.qMRMLNodeComboBox, slicer.app = strict(widgets.qMRMLNodeComboBox), strict(Application)()
    bases = {name: value for name, value in vars(scripted).items() if name.startswith("ScriptedLoadableModule")}
    slicer.ScriptedLoadableModule = _module("slicer.ScriptedLoadableModule", **bases)
    _module("SegmentEditorEffects", AbstractScriptedSegmentEditorEffect=scripted.AbstractScriptedSegmentEditorEffect)
    _module(
        "qSlicerSegmentationsEditorEffectsPythonQt",
        qSlicerSegmentEditorScriptedEffect=scripted.qSlicerSegmentEditorScriptedEffect,
    )

    vtk.vtkObject.GlobalWarningDisplayOff()  # The colour and terminology files are not part of slicer-core.
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(_kept.folder.name)
    manager.SetCacheManager(cache)
    scene.SetDataIOManager(manager)
    scene.SetCacheManager(cache)
    application = _kept.application_logic = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    slicer.modules = SimpleNamespace()
    for name, kind in {
        "Colors": slicer.vtkSlicerColorLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
        "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
        "Markups": slicer.vtkSlicerMarkupsLogic,
        "Plots": slicer.vtkSlicerPlotsLogic,
    }.items():
        logic = kind()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    slicer.modules.segmenteditor = SimpleNamespace(editor=scripted.Editor())
    _kept.red = slicer.vtkMRMLSliceLogic()
    _kept.red.SetMRMLApplicationLogic(application)
    _kept.red.SetMRMLScene(scene)
    _kept.red.AddSliceNode("Red")
    scene.AddNewNodeByClass("vtkMRMLLayoutNode")
    vtk.vtkObject.GlobalWarningDisplayOn()

    slicer.util.mainWindow = lambda: None
    slicer.util.confirmOkCancelDisplay = lambda text, windowTitle=None: _answer(text)
    slicer.util.infoDisplay = user.questions.append
    slicer.util.selectModule = lambda name: setattr(user, "module", name)
    slicer.util.getModuleWidget = lambda name: getattr(slicer.modules, name.lower())
    slicer.util.startupEnvironment = lambda: dict(os.environ)


def red_slice():
    """Return the logic of the one slice view."""
    return _kept.red


def open_widget(widget_class):
    """Build a module's panel and enter it, as selecting the module does."""
    import qt

    parent = qt.QWidget()
    parent.setLayout(qt.QVBoxLayout())
    widget = widget_class(parent)
    widget.setup()
    parent.resize(470, 300)
    parent.show()
    widget.enter()
    return widget


def reset():
    """Forget the scene, the settings and the user's answers."""
    while widgets.observers:
        slicer.mrmlScene.RemoveObserver(widgets.observers.pop())
    slicer.mrmlScene.Clear()
    Dialogs.QSettings().clear()
    for entries in (user.answers, user.questions, user.opened, pythonqt.faults):
        entries.clear()


def raise_faults():
    """Raise what a slot raised, which Slicer would only have printed."""
    if pythonqt.faults:
        raise pythonqt.faults.pop(0)


def click(button):
    """Press a button that a user could press."""
    assert button.enabled, f"{button.text} is disabled"
    button.click()
    raise_faults()


def wait_until(condition, seconds=240):
    """Run the event loop until something holds."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        slicer.app.processEvents()
        raise_faults()
        time.sleep(0.005)
