"""The course of a tube, and its sections at right angles to that."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from ..resampling import Lattice, sample
from ..volume import Grid
from .geometry import longest_chord

STEP_MM = 2.0
_COARSE_MM = 2.5
_PIXEL_MM = 0.5
_SMOOTH_MM = 10.0
_END_MM = 30.0


@dataclass(frozen=True, eq=False)
class Section:
    """A cut across the tube. `cut` means that the scan ends within it."""

    centre_mm: np.ndarray
    area_mm2: float
    longest_mm: float
    cut: bool


def sections(mask: np.ndarray, grid: Grid, scan: Grid) -> list[list[Section]]:
    """Return the sections, `STEP_MM` apart from the head end, of each separate piece of a tube.

    Args:
        scan: The grid of the whole scan that the mask is a part of.
    """
    padded = np.pad(mask, 1).view(np.uint8)
    grid = grid.crop(tuple(slice(-1, side + 1) for side in mask.shape))
    pieces = []
    for path, radius in _paths(padded, grid):
        rough = _cuts(padded, grid, scan, _smoothed(path), radius, 2 * _PIXEL_MM)
        if len(centres := [section.centre_mm for section in rough if not section.cut]) > 1:
            pieces.append(_cuts(padded, grid, scan, _smoothed(np.array(centres)), radius, _PIXEL_MM))
    return sorted(filter(None, pieces), key=lambda piece: -piece[0].centre_mm[2])


def _paths(mask: np.ndarray, grid: Grid) -> list[tuple[np.ndarray, float]]:
    """Return each piece's path between its farthest ends, keeping away from the wall, and its greatest radius."""
    step = _COARSE_MM / np.array(grid.spacing_mm[::-1])
    lattice = Lattice((0.0,) * 3, tuple(step.tolist()), tuple((np.array(mask.shape) / step + 2).astype(int).tolist()))
    coarse = sample(mask, lattice) > 0.4
    coarse[[0, -1]] = coarse[:, [0, -1]] = coarse[..., [0, -1]] = False
    if not coarse.any():
        return []
    depth = ndimage.distance_transform_edt(coarse)[coarse] * _COARSE_MM
    voxels, nodes = np.argwhere(coarse), np.full(coarse.shape, -1)
    nodes[coarse] = np.arange(len(voxels))
    offsets = np.array([offset for offset in product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)])
    neighbours = nodes[tuple((voxels[:, None] + offsets).transpose(2, 0, 1))]
    starts, kinds = np.nonzero(neighbours >= 0)
    edges, lengths = (starts, neighbours[starts, kinds]), np.linalg.norm(offsets, axis=1)[kinds]
    plain = sparse.csr_matrix((lengths, edges), shape=(len(voxels),) * 2)
    central = sparse.csr_matrix((lengths / (depth[edges[0]] * depth[edges[1]]) ** 1.5, edges), shape=plain.shape)
    count, piece_of = csgraph.connected_components(plain, directed=False)
    paths = []
    for piece in range(count):
        members = np.flatnonzero(piece_of == piece)
        if len(members) < 8:
            continue
        ends = [members[0]]
        for _ in range(2):
            ends.append(members[csgraph.dijkstra(plain, False, ends[-1])[members].argmax()])
        previous, path = csgraph.dijkstra(central, False, ends[1], return_predecessors=True)[1], [ends[2]]
        while path[-1] != ends[1]:
            path.append(previous[path[-1]])
        # Each end starts on the rim of the tube's cut; it joins the axis where it is nearly as deep as the path ahead.
        near = int(_END_MM / _COARSE_MM)
        first, last = (
            int(np.argmax(side[:near] >= 0.85 * side[:near].max())) for side in (depth[path], depth[path][::-1])
        )
        points = lattice.grid(grid).positions_mm(voxels[path[first : len(path) - last]])
        if len(points) > 2:
            paths.append((points if points[0, 2] > points[-1, 2] else points[::-1], float(depth[members].max())))
    return paths


def _smoothed(points: np.ndarray) -> np.ndarray:
    """Space a path's points evenly and smooth it, continuing it straight beyond its ends."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    even = np.arange(0, max(along[-1], 1.5 * STEP_MM), STEP_MM)
    points = np.stack([np.interp(even, along, column) for column in points.T], axis=1)
    reach = int(3 * _SMOOTH_MM / STEP_MM)
    extended = np.pad(points, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(extended, _SMOOTH_MM / STEP_MM, axis=0)[reach:-reach]


def _cuts(mask: np.ndarray, grid: Grid, scan: Grid, path: np.ndarray, radius: float, pixel: float) -> list[Section]:
    half = int((2 * radius + 5) / pixel)
    offsets = np.moveaxis(np.mgrid[-half : half + 1, -half : half + 1], 0, -1) * pixel
    found = []
    for centre, tangent in zip(path, np.gradient(path, axis=0), strict=True):
        axes = np.linalg.svd(tangent[None])[2][1:]
        steps = grid.indices_zyx(grid.origin_mm + axes)
        where = np.moveaxis(grid.indices_zyx(centre) + offsets @ steps, -1, 0)
        numbered = ndimage.label(ndimage.map_coordinates(mask, where, np.float32, order=1) >= 0.5)[0]
        if numbered[half, half]:
            lumen = numbered == numbered[half, half]
            points = centre + offsets[lumen] @ axes
            indices = scan.indices_zyx(points)
            cut = bool(
                (indices.min(axis=0) < -0.25).any() or (indices.max(axis=0) > np.array(scan.shape_zyx) - 0.75).any()
            )
            longest = longest_chord(lumen, np.eye(2) * pixel)[0] - pixel / 2  # Its ends lie half a pixel outside.
            found.append(Section(points.mean(axis=0), len(points) * pixel**2, longest, cut))
    return found
