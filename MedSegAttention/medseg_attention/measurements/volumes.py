"""The size of every structure: what any model's labels can give."""

import numpy as np

from ..model import Model
from ..outline import Outline
from ..volume import Volume
from .options import Options
from .results import Cell, Measurements, number


def size(key: str, mask: np.ndarray, outline: Outline) -> dict[str, Cell]:
    """Return a mask's volume, or its area if the scan is a single slice."""
    if outline.scan_shape[0] == 1:
        return {f"{key}_area_mm2": number(np.count_nonzero(mask) * outline.grid.pixel_mm2)}
    return {f"{key}_volume_ml": number(np.count_nonzero(mask) * outline.grid.voxel_ml)}


def measure(model: Model, scan: Volume, outline: Outline, options: Options) -> Measurements:
    """Measure each structure's size."""
    values: dict[str, Cell] = {}
    for structure in model.structures:
        values |= size(structure.key, outline.mask(structure.values), outline)
    return Measurements(values, methods=("Sizes count the outlined voxels on the scan's own grid.",))
