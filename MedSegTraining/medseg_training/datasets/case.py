"""One labelled scan, whatever layout it came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from medseg_attention.model import Model
from medseg_attention.volume import Volume

Masks = Mapping[str, np.ndarray]
"""A boolean array on the scan's grid for every structure that the case labels. An absent key means unlabelled."""


@dataclass(frozen=True)
class Case:
    """A labelled scan that has been found but not yet read.

    Attributes:
        name: Unique among the combined data sets, and safe as a file name.
        patient: Cases with the same value stay in one split.
        structures: The keys of its masks, in lower case with underscores, such as "liver" and "tumour".
        modality: "CT" or "MR", where the data set says.
        files: What it is read from, so that a cache notices changes.
        read: Returns the scan and its masks, or raises `MedSegError` with the fault.
    """

    name: str
    patient: str
    structures: tuple[str, ...]
    modality: str | None
    files: tuple[Path, ...]
    read: Callable[[], tuple[Volume, Masks]]


def sources(model: Model, structure: str, labelled: tuple[str, ...]) -> list[str]:
    """Return the masks, among those `labelled`, whose union is a model's structure; none if it is unlabelled.

    The liver is "liver" with "tumour" where that exists; an artery tree is "artery", or "aorta" with "branches".
    """
    parts = [label.key for label in model.labels if label.value in model.structure(structure).values]
    if structure in labelled or set(parts) <= set(labelled):
        return [key for key in dict.fromkeys([structure, *parts]) if key in labelled]
    return []


def reference(model: Model, structure: str, masks: Masks) -> np.ndarray | None:
    """Return the true mask of a model's structure, or None if the case does not label it."""
    keys = sources(model, structure, tuple(masks))
    return np.logical_or.reduce([masks[key] for key in keys]) if keys else None
