"""PyQt5 objects that behave as PythonQt's do.

Properties are attributes and not methods; keyword arguments and new attributes are refused; signals are connected by
their C++ signature. Where PythonQt prints a slot's exception or returns False for a wrong signature, this records
the fault in `faults`, which fails the test.
"""

import inspect
import types

from PyQt5 import QtCore, QtGui, QtWidgets

faults = []
_WRAPPED = (QtCore.QObject, QtWidgets.QTableWidgetItem, QtCore.QUrl, QtCore.QSize, QtGui.QIcon, QtGui.QCursor)


def wrap(value):
    return Proxy(value) if isinstance(value, _WRAPPED) else value


def unwrap(value):
    return object.__getattribute__(value, "_real") if isinstance(value, Proxy) else value


def _strict(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"PythonQt takes no keyword arguments: {keywords}")
        return wrap(function(*map(unwrap, arguments)))

    return call


def _property(real, name):
    if isinstance(real, QtCore.QObject) and (index := real.metaObject().indexOfProperty(name)) >= 0:
        return real.metaObject().property(index)
    return None


class Proxy:
    def __init__(self, real):
        object.__setattr__(self, "_real", real)

    def __getattr__(self, name):
        real = unwrap(self)
        if _property(real, name):
            return wrap(real.property(name))
        member = getattr(real, name)
        if isinstance(member, QtCore.pyqtBoundSignal) or name.startswith("_"):
            raise AttributeError(f"connect to {name} by its signature")
        return _strict(member) if callable(member) else member

    def __setattr__(self, name, value):
        real = unwrap(self)
        entry = _property(real, name)
        if not entry or not entry.isWritable() or name == "singleShot":
            raise AttributeError(f"{type(real).__name__} has no writable property {name}")
        if not real.setProperty(name, unwrap(value)):
            raise TypeError(f"{value!r} does not fit the property {name}")

    def __eq__(self, other):
        return unwrap(self) is unwrap(other)

    def __hash__(self):
        return id(unwrap(self))

    def className(self):
        return unwrap(self).metaObject().className()

    def connect(self, signature, slot):
        real, (name, listed) = unwrap(self), signature.rstrip(")").split("(")
        if real.metaObject().indexOfSignal(signature.replace("vtkMRMLNode*", "PyQt_PyObject")) < 0:
            faults.append(AttributeError(f"{type(real).__name__} has no signal {signature}"))
            return False
        parameters = inspect.signature(slot).parameters.values()
        count = len(listed.split(",")) if listed else 0
        if not any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
            count = min(count, len(parameters))

        def call(*arguments):
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception as error:
                faults.append(error)

        getattr(real, name).connect(call)
        return True


def strict_class(real):
    """Return a class that makes proxies, with the real one's enums and static methods."""

    class Meta(type):
        def __call__(cls, *arguments, **keywords):
            return _strict(real)(*arguments, **keywords)

        def __getattr__(cls, name):
            member = getattr(real, name)
            return _strict(member) if isinstance(member, types.BuiltinFunctionType | types.FunctionType) else member

    return Meta(real.__name__, (), {})


def qt_module(replacements):
    """Return the `qt` module; `replacements` stand in for the classes that would wait for a person."""

    def find(name):
        for source in (replacements, QtWidgets, QtCore, QtGui):
            if hasattr(source, name) and not name.startswith("_"):
                return strict_class(getattr(source, name))
        raise AttributeError(name)

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
