"""The whole job on one scan: outline it and measure the outline."""

from dataclasses import replace

from .measurements import measure_labels
from .measurements.options import Options
from .model import Model
from .outputs import Result
from .pipeline import segment_volume
from .progress import Progress, part, silent
from .volume import Volume


def process(model: Model, stacks: list[Volume], options: Options, progress: Progress = silent) -> list[Result]:
    """Outline and measure each stack of a scan. Levels count slices on from one stack to the next."""
    results, before = [], 0
    for index, volume in enumerate(stacks):
        segmentation = segment_volume(model, volume, part(progress, index / len(stacks), (index + 1) / len(stacks)))
        levels = {number - before: level for number, level in options.levels.items()}
        measurements = measure_labels(model, segmentation.scan, segmentation.labels, replace(options, levels=levels))
        results.append(Result(segmentation.scan, segmentation.labels, measurements, segmentation))
        before += len(volume.voxels)
    return results
