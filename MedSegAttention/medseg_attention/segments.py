"""A result as named segments, which may overlap: the model's labels, and the fat inside muscles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .model import Code, Label, Model

if TYPE_CHECKING:
    import numpy as np

KEY_TAG = "MedSegAttention.Key"
"""The segment tag that keeps a label's key when a user renames the segment."""

FAT = Label(1, "intramuscular_fat", "Intramuscular fat", (230, 220, 70), type=Code("SCT", "248300009", "Body fat"))


@dataclass(frozen=True, eq=False)
class Layer:
    """Segments that do not overlap: a label map, and the labels that it may hold."""

    voxels: np.ndarray
    labels: tuple[Label, ...]


def layers_of(model: Model, labels: np.ndarray, fat: np.ndarray | None = None) -> list[Layer]:
    """Return the layers of a label map and, if any was measured, its fat."""
    return [Layer(labels, model.labels), *([] if fat is None else [Layer(fat, (FAT,))])]


def segment_tags(model: Model, label: Label) -> dict[str, str]:
    """Return the tags that Slicer keeps on a segment, and uses when it exports DICOM."""
    return {
        "TerminologyEntry": label.terminology,
        "DICOM.SegmentAlgorithmType": "AUTOMATIC",
        "DICOM.SegmentAlgorithmName": f"MedSegAttention {model.name} {model.version}".strip(),
        KEY_TAG: label.key,
    }
