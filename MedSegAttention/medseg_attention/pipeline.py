"""A scan through a model's stages."""

from dataclasses import replace

import numpy as np

from .checks import checked, thinned
from .inference import Scores, open_network, predict
from .model import Model
from .orientation import Orientation, oriented, upright_grid
from .postprocessing import clean
from .preprocessing import network_input, spacing_zyx, stage_lattice
from .progress import Progress, part, silent
from .resampling import regrid, sample
from .segmentation import Finding, Segmentation
from .stage import Stage
from .volume import Box, Volume, bounding_box

_WIDENINGS = 2


def segment_volume(
    model: Model,
    volume: Volume,
    progress: Progress = silent,
    within: Box | None = None,
) -> Segmentation:
    """Check a scan and outline it.

    Args:
        within: Outline only this block of the scan; the result is on the block's grid.
    """
    progress(0.0, "checking")
    volume = checked(volume, model)
    if within:
        volume = replace(volume, voxels=volume.voxels[within], grid=volume.grid.crop(within))
    scan, upright = oriented(volume), None
    tilted = model.max_tilt_deg is not None and Orientation.of(volume.grid).tilt_deg > model.max_tilt_deg
    if tilted and len(scan.voxels) > 1:
        upright = upright_grid(scan.grid)
        scan = Volume(regrid(scan, upright, outside=float(thinned(volume).min())), upright)

    findings: list[Finding] = []
    edges = np.cumsum([0] + [0.25 if stage.locator else 1 for stage in model.stages])
    edges = (0.05 + 0.9 * edges / edges[-1]).tolist()
    for index, stage in enumerate(model.stages):
        if stage.region and not findings[-1].box:
            break
        network = open_network(model, stage)
        earlier = findings[-1] if stage.region else None
        findings.append(_find(scan, stage, network, earlier, part(progress, edges[index], edges[index + 1])))
    progress(edges[-1], "drawing")
    result = Segmentation(model, volume, tuple(finding for finding in findings if not finding.stage.locator), upright)
    result.labels  # noqa: B018 - drawn now, so that the progress covers it
    progress(1.0, "done")
    return result


def _find(scan: Volume, stage: Stage, network: Scores, earlier: Finding | None, progress: Progress) -> Finding:
    """Run a stage. If what it finds runs into the box that a locator gave it, widen the box and run it again."""
    around = _voxels(earlier, scan) if earlier else None
    finding = _run(scan, stage, network, earlier, around, progress)
    for _ in range(_WIDENINGS):
        if not (around and earlier and earlier.stage.locator and _hemmed_in(finding, earlier.stage.outputs, scan)):
            break
        found = _voxels(finding, scan)
        around = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(around, found, strict=True))
        finding = _run(scan, stage, network, earlier, around, part(progress, 1, 1))
    return finding


def _run(
    scan: Volume, stage: Stage, network: Scores, earlier: Finding | None, around: Box | None, progress: Progress
) -> Finding:
    lattice = stage_lattice(scan, stage, around)
    confine = bool(stage.region and stage.region.confine)
    within = region = None
    if earlier and (confine or stage.intensity.scaling == "region"):
        within = sample(earlier.total, lattice.within(earlier.lattice))
        region = within > earlier.stage.cleanup.threshold
    image = network_input(scan, stage, lattice, region)
    probabilities = predict(network, stage, image, progress)
    if confine and within is not None:
        np.minimum(probabilities, within, out=probabilities)
    voxel_ml = float(np.prod(spacing_zyx(scan) * lattice.step)) / 1000
    # The least volume is meant for whole organs; a few slices cannot hold it.
    cleanup = stage.cleanup if len(scan.voxels) > 3 else replace(stage.cleanup, min_ml=0)
    raw = probabilities.sum(axis=0)
    return Finding(stage, lattice, image, raw, clean(probabilities, cleanup, voxel_ml))


def _voxels(finding: Finding, scan: Volume) -> Box:
    return finding.lattice.crop(finding.box or ()).covered(scan.grid.shape_zyx)


def _hemmed_in(finding: Finding, structures: tuple[str, ...], scan: Volume) -> bool:
    """Tell whether one of the structures reaches the edge of its stage's lattice, where the scan goes on."""
    own = [index for index, key in enumerate(finding.stage.outputs) if key in structures] or slice(None)
    box = bounding_box(finding.probabilities[own].sum(axis=0) > finding.stage.cleanup.threshold)
    if not box:
        return False
    shape, lattice = scan.grid.shape_zyx, finding.lattice
    return any(
        (found.start == 0 and seen.start > step) or (found.stop == count and seen.stop < size - step)
        for found, count, step, seen, size in zip(
            box, lattice.shape, lattice.step, lattice.covered(shape), shape, strict=True
        )
    )
