"""Installing ONNX Runtime, the one package that Slicer lacks."""

import importlib
import importlib.util
import subprocess

import slicer

from medseg_attention.errors import MedSegError

REQUIREMENT = "onnxruntime==1.23.*"
"""The last series for Slicer's macOS build, and much smaller than later ones. Any later one works too."""

_OFFLINE = "On a computer without a network, use Advanced, Install runtime from file."


def isInstalled() -> bool:
    """Tell whether the runtime is there, without loading it."""
    importlib.invalidate_caches()
    return importlib.util.find_spec("onnxruntime") is not None


def install(wheel: str = "") -> None:
    """Install or replace the runtime, from the package index or a wheel file. No other package changes."""
    import slicer.packaging

    arguments = ["--no-deps", "--no-compile", "--force-reinstall", *(["--no-index", wheel] if wheel else [REQUIREMENT])]
    try:
        slicer.packaging.pip_install(arguments, requester="MedSegAttention")
    except subprocess.CalledProcessError as error:
        advice = (
            "Choose the onnxruntime wheel for Python 3.12 on this system."
            if wheel
            else f"Check the network and try again. {_OFFLINE}"
        )
        raise MedSegError(f"ONNX Runtime could not be installed. {advice}") from error
    if not isInstalled():
        raise MedSegError("That did not install ONNX Runtime: choose a wheel whose name starts with onnxruntime.")


def ensure() -> None:
    """Install the runtime if it is missing and the user agrees."""
    if isInstalled():
        return
    question = (
        "MedSegAttention needs ONNX Runtime, a download of about 20 MB. "
        "Nothing else is installed, and no scan leaves this computer."
    )
    if not slicer.util.confirmOkCancelDisplay(f"{question}\n\nInstall it now?", "MedSegAttention"):
        raise MedSegError(f"Nothing was installed. Press Apply again to install ONNX Runtime. {_OFFLINE}")
    install()
