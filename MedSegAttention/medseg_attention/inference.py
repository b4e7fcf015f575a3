"""Running a stage's network over its whole input."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from .errors import MedSegError
from .model import Model
from .progress import Progress, silent
from .stage import Stage

Scores = Callable[[np.ndarray], np.ndarray]
"""A network: from a batch (n, channel, *space) to its logits."""

Window = tuple[slice, np.ndarray]
"""A stretch of an axis, and its share of the result at each voxel."""

_GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
_BATCH_VOXELS = 1 << 14  # Small batches keep a layer's result in the processor's cache.
_OVERLAP = 0.25
_SMALL_PIXELS = 1 << 17
_MOST_AT_ONCE = 8


def _allowed_cores() -> int | None:
    """Return how many cores a scheduler leaves this process, or None if it withholds none."""
    if hasattr(os, "sched_getaffinity") and len(cores := os.sched_getaffinity(0)) < (os.cpu_count() or 0):
        return len(cores)
    return None


def _at_once(stage: Stage) -> int:
    """Return how many batches run side by side. Small slices are too little work to share among cores."""
    if stage.dimensions == 3 or stage.max_field[1] * stage.max_field[2] > _SMALL_PIXELS:
        return 1
    return min(_allowed_cores() or os.cpu_count() or 1, _MOST_AT_ONCE)


class OnnxNetwork:
    """A stage's weights in ONNX Runtime, on a GPU if the installed runtime offers one and it has the memory."""

    def __init__(self, file: Path, threads: int | None = None) -> None:
        """`threads` share each call; None leaves their number to the runtime."""
        self._file, self._threads = file, threads
        self._session = self._open(gpu=True)
        self._turn = threading.Lock()  # A GPU takes one call at a time: DirectML allows no more.

    def _open(self, *, gpu: bool) -> Any:
        try:
            import onnxruntime
        except ImportError as error:
            raise MedSegError(f"onnxruntime does not load ({error}): install it again with pip.") from error
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = self._threads or 0
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [name for name in _GPU_PROVIDERS if gpu and name in onnxruntime.get_available_providers()]
        try:
            return onnxruntime.InferenceSession(self._file.read_bytes(), options, [*providers, "CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors share no narrower base class.
            raise self._damaged() from error

    def _damaged(self) -> MedSegError:
        return MedSegError(
            f"The weights in {self._file} are damaged or do not fit model.json: copy or export them again."
        )

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        session = self._session  # Another thread may replace it meanwhile.
        on_gpu = len(session.get_providers()) > 1
        try:
            with self._turn if on_gpu else nullcontext():
                logits = session.run(None, {"image": batch})[0]
        except Exception as error:
            if not on_gpu:
                raise self._damaged() from error
            self._session = self._open(gpu=False)
            return self(batch)
        if not np.isfinite(logits).all():
            raise self._damaged()
        return logits


@functools.lru_cache(maxsize=12)
def _cached(file: Path, modified_ns: int, size: int, threads: int | None) -> OnnxNetwork:
    return OnnxNetwork(file, threads)


def open_network(model: Model, stage: Stage) -> OnnxNetwork:
    """Return a stage's network, loading it only once for as long as its file stays the same."""
    file = model.weights(stage)
    status = file.stat()
    return _cached(file, status.st_mtime_ns, status.st_size, 1 if _at_once(stage) > 1 else _allowed_cores())


def load_networks(model: Model) -> None:
    """Load all of a model's networks now, so that damaged weights show at once and the first scan does not wait."""
    for stage in model.stages:
        open_network(model, stage)


def predict(network: Scores, stage: Stage, image: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """Return the probability of each of a stage's structures, (structure, z, y, x), for its prepared input."""
    flat = stage.dimensions == 2
    depth = stage.field[0]
    multiples = (depth if flat else stage.multiple, stage.multiple, stage.multiple)
    shape = [
        max(-(-size // step) * step, least)
        for size, step, least in zip(image.shape, multiples, stage.field, strict=True)
    ]
    before = [(new - old) // 2 for new, old in zip(shape, image.shape, strict=True)]
    padding = [(lead, new - old - lead) for lead, new, old in zip(before, shape, image.shape, strict=True)]
    padding[0] = (padding[0][0] + stage.context, padding[0][1] + stage.context)
    padded = np.pad(image, padding, mode="edge")

    windows = [_windows(size, limit, stage.multiple) for size, limit in zip(shape, stage.max_field, strict=True)]
    if flat:
        area = len(windows[1][0][1]) * len(windows[2][0][1])
        run = depth * max(_BATCH_VOXELS // area, 1)
        windows[0] = [(slice(z, min(z + run, shape[0])), np.ones(1, np.float32)) for z in range(0, shape[0], run)]

    def weighted(tile: tuple[Window, ...]) -> np.ndarray:
        (z, z_share), (y, y_share), (x, x_share) = tile
        block = padded[z.start : z.stop + 2 * stage.context, y, x]
        probabilities = _probabilities(network, stage, block)
        if stage.mirror:
            probabilities += _probabilities(network, stage, block[..., ::-1])[stage.mirrored_classes, ..., ::-1]
            probabilities /= 2
        return probabilities[1:] * (z_share[:, None, None] * (y_share[:, None] * x_share))

    result = np.zeros((len(stage.outputs), *shape), np.float32)
    tiles, pool = list(product(*windows)), ThreadPoolExecutor(_at_once(stage))
    try:
        progress(0.0, stage.name)
        for done, (tile, values) in enumerate(zip(tiles, pool.map(weighted, tiles), strict=True), 1):
            result[(slice(None), *(side for side, _ in tile))] += values
            progress(done / len(tiles), stage.name)
    finally:
        pool.shutdown(cancel_futures=True)
    return result[(slice(None), *(slice(lead, lead + size) for lead, size in zip(before, image.shape, strict=True)))]


def as_batch(stage: Stage, block: np.ndarray) -> np.ndarray:
    """Arrange a block of slices, with its context, as the network takes it."""
    if stage.dimensions == 3:
        return np.ascontiguousarray(block[None, None])
    starts = range(0, len(block) - 2 * stage.context, stage.field[0])
    return np.stack([block[start : start + stage.slices_in] for start in starts])


def _probabilities(network: Scores, stage: Stage, block: np.ndarray) -> np.ndarray:
    logits = network(as_batch(stage, block))
    count = len(stage.outputs) + 1
    if logits.shape[1] != count * (stage.field[0] if stage.dimensions == 2 else 1):
        raise MedSegError(f"The weights of stage {stage.name} do not fit model.json: copy or export the model again.")
    logits = (
        logits.reshape(len(logits), count, -1, *block.shape[1:]).swapaxes(0, 1).reshape(count, -1, *block.shape[1:])
    )
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def _windows(size: int, limit: int, multiple: int) -> list[Window]:
    """Cover an axis with the fewest overlapping windows; their shares add up to one everywhere."""
    limit = max(limit // multiple, 1) * multiple
    if size <= limit:
        return [(slice(0, size), np.ones(size, np.float32))]
    overlap = min(int(limit * _OVERLAP), 32)
    count = -(-(size - overlap) // (limit - overlap))
    length = min(-(-(size + (count - 1) * overlap) // (count * multiple)) * multiple, limit)
    sides = [slice(start, start + length) for start in np.linspace(0, size - length, count).round().astype(int)]
    bump = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).astype(np.float32) ** 2
    total = np.zeros(size, np.float32)
    for side in sides:
        total[side] += bump
    return [(side, bump / total[side]) for side in sides]
