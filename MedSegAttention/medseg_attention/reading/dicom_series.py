"""Sorting DICOM slices into stacks that each make one volume, and choosing among them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..errors import MedSegError, explain, quoted
from ..progress import Progress, silent
from .dicom_frames import Frame, Header, read_frames
from .dicom_pixels import stored_values
from .sources import Source

_SAME_PLACE_MM = 0.02
_SAME_DIRECTION = 0.002
_GAP_MM, _GAP_SLICES = 12.0, 3.5  # A gap beyond both parts two stacks; a smaller one is interpolated.


@dataclass(frozen=True)
class Series:
    """Parallel slices of one size, each at its own position, in order along their normal.

    Attributes:
        part: Its number, from 1, where a DICOM series makes several; else 0.
        variant: The same for stacks that differ in place or angle alone, as those through each disc do.
        skipped: Why it is not used unless asked for, as a phrase; empty if it is.
    """

    frames: tuple[Frame, ...]
    part: int = 0
    variant: int = 0
    skipped: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def header(self) -> Header:
        """What its slices share."""
        return self.frames[0].header

    def describe(self) -> str:
        """Return a few words by which a user knows it."""
        header = self.header
        part = f" part {self.part}" if self.part else ""
        description = f" {quoted(header.description)}" if header.description else ""
        size = f"{header.shape[1]}×{header.shape[0]}×{len(self.frames)}"
        return f"{header.modality} series {header.number or '?'}{part}{description}, {size}"


def normal(frame: Frame) -> np.ndarray:
    """Return the unit vector across a slice."""
    across = np.cross(frame.orientation[:3], frame.orientation[3:])
    return across / np.linalg.norm(across)


def find_series(
    sources: list[Source], progress: Progress = silent, *, copies: bool = False
) -> tuple[list[Series], dict[Source, str]]:
    """Return the series in some files, and the fault of each DICOM file that is broken.

    Args:
        copies: Return a series that several folders each hold once for each folder.
    """
    frames, faults = [], {}
    headers: dict[Header, Header] = {}
    for done, source in enumerate(sources):
        progress(done / len(sources), "reading headers")
        try:
            found = read_frames(source)
        except (MedSegError, OSError) as error:
            faults[source] = explain(error)
        else:
            frames += [replace(frame, header=headers.setdefault(frame.header, frame.header)) for frame in found]
    series = []
    groups = _grouped(frames, identity)
    for group in [copy for whole in groups for copy in _copies(whole)] if copies else groups:
        parts = _parts(group)
        folders = {frame.source.location.parent for frame in group} if faults else set()
        if broken := [quoted(source.location.name) for source in faults if source.location.parent in folders]:
            note = f"{len(broken)} damaged DICOM files beside the series were left out: {', '.join(broken[:5])}."
            parts = [replace(part, warnings=(*part.warnings, note)) for part in parts]
        series += [replace(part, part=number * (len(parts) > 1)) for number, part in enumerate(parts, 1)]
    return series, faults


def identity(frame: Frame) -> Hashable:
    """Return what slices of one DICOM series share. Where anonymisation blanked the UID, the folder stands in."""
    header = frame.header
    return header.patient, header.study, header.uid or frame.source.location.parent, header.number


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _copies(frames: list[Frame]) -> list[list[Frame]]:
    folders = _grouped(frames, lambda frame: frame.source.location.parent)
    alike = len({frozenset(frame.position for frame in folder) for folder in folders}) == 1
    return folders if alike else [frames]


def _parts(frames: list[Frame]) -> list[Series]:
    parts = []
    for group in _grouped(frames, lambda frame: (frame.header.shape, frame.header.unusable)):
        if group[0].header.unusable:
            parts.append(Series(tuple(group), skipped=group[0].header.unusable))
            continue
        for parallel in _parallel(group):
            for variant, distinct in enumerate(_distinct(parallel)):
                parts += [Series(tuple(stack), variant=variant) for stack in _contiguous(distinct)]
    usable = [part for part in parts if not part.skipped]
    if len(usable) < 2:
        return parts
    main = max(usable, key=lambda part: len(part.frames))
    strays = [part for part in usable if part is not main and _is_stray(part, main)]
    note = f"{sum(len(part.frames) for part in strays)} images of the series that do not fit its stack were left out."
    kept = [replace(part, warnings=(note,) * bool(strays)) for part in usable if part not in strays]
    kept.sort(key=lambda part: (part.variant, -part.frames[0].position[2]))
    return kept + [replace(part, skipped="a stray image") for part in strays] + [part for part in parts if part.skipped]


def _is_stray(part: Series, main: Series) -> bool:
    cosine = abs(normal(part.frames[0]) @ normal(main.frames[0]))
    if cosine < 0.3:
        return len(part.frames) <= 3 and len(main.frames) >= 3 * len(part.frames)
    # A few slices at a slight angle are a stack through one disc.
    return cosine > 0.9999 and len(part.frames) <= 3 and len(main.frames) >= 8 * len(part.frames)


def _parallel(frames: list[Frame]) -> list[list[Frame]]:
    """Group slices by orientation and pixel size, allowing for rounding."""
    groups: list[tuple[np.ndarray, list[Frame]]] = []
    for same in _grouped(frames, lambda frame: frame.orientation + frame.header.pixel_mm):
        values = np.array(same[0].orientation + same[0].header.pixel_mm)
        group = next((group for known, group in groups if np.abs(known - values).max() < _SAME_DIRECTION), None)
        if group is None:
            groups.append((values, same))
        else:
            group += same
    return [group for _, group in groups]


def _heights(frames: list[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ normal(frames[0])


def _distinct(frames: list[Frame]) -> list[list[Frame]]:
    """Sort parallel slices, drop exact copies, and part those that still share a position."""
    frames = [frames[index] for index in np.argsort(_heights(frames), kind="stable")]
    places = np.concatenate([[0], np.cumsum(np.diff(_heights(frames)) > _SAME_PLACE_MM)]).tolist()
    if places[-1] == len(frames) - 1:
        return [frames]
    place = dict(zip(frames, places, strict=True))

    def parted(key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
        groups = _grouped(frames, key)
        whole = all(len({place[frame] for frame in group}) == len(group) for group in groups)
        return sorted(groups, key=lambda group: -len(group)) if whole and len(groups) <= places[-1] + 1 else []

    piles = [_without_copies(pile) for pile in _grouped(frames, place.__getitem__)]
    frames = [frame for pile in piles for frame in pile]
    if len(frames) == len(piles):
        return [frames]
    rank = {frame: number for pile in piles for number, frame in enumerate(pile)}
    if len(frames) - len(piles) <= min(3, len(piles) // 8):  # Two acquisitions that join with a slight overlap.
        return _grouped(frames, rank.__getitem__)
    keys: list[Callable[[Frame], Hashable]] = [lambda frame: frame.variant[:-1], lambda frame: frame.variant]
    keys.append(lambda frame: frame.source.location.parent)
    return next((groups for key in keys if (groups := parted(key))), _grouped(frames, rank.__getitem__))


def _without_copies(pile: list[Frame]) -> list[Frame]:
    """Return the different slices among some at one position, by instance number."""
    pile = sorted(pile, key=lambda frame: (frame.instance, frame.index))
    if len({frame.source for frame in pile}) == 1 or len({frame.variant for frame in pile}) == len(pile):
        return pile
    different: dict[Hashable, Frame] = {}
    for frame in pile:
        try:
            different.setdefault((frame.variant, stored_values(frame.source)[0][frame.index].tobytes()), frame)
        except MedSegError:
            continue  # A broken copy of a sound slice does no harm; a lone broken slice is reported on reading.
    return list(different.values()) or pile[:1]


def _contiguous(frames: list[Frame]) -> list[list[Frame]]:
    gaps = np.diff(_heights(frames))
    if not len(gaps) or (len(gaps) > 2 and np.ptp(gaps) < 0.01 * gaps[0]):
        return [frames]
    usual = min(float(np.sort(gaps)[(len(gaps) - 1) // 2]), 2 * frames[0].thickness_mm or np.inf)
    cuts = np.flatnonzero(gaps > max(_GAP_MM, _GAP_SLICES * usual)) + 1
    return [frames[start:stop] for start, stop in pairwise([0, *cuts, len(frames)])]


def unfit(series: Series, modality: str | None) -> str:
    """Return why a series is not for a model of this modality, as a phrase; empty if it is."""
    if not series.skipped and modality and series.header.modality not in (modality, "", "OT"):
        return f"{series.header.modality} while the model is for {modality}"
    return series.skipped


def choose(found: list[Series], wanted: str | None, modality: str | None, *, stacks: bool) -> list[Series]:
    """Return the one series that is meant, or with `stacks` all the stacks of it.

    Args:
        wanted: A series number, a series UID, or #n for the nth of those found.
    """

    def listed(candidates: list[Series]) -> str:
        return "; ".join(f"#{found.index(series) + 1} {series.describe()}" for series in candidates)

    named = found
    if wanted:
        named = [s for n, s in enumerate(found, 1) if wanted in (f"#{n}", s.header.uid, s.header.number)]
        if not named:
            raise MedSegError(
                f"No series matches {quoted(wanted)} among {listed(found)}: choose one with --series '#n'."
            )
        if len(named) == 1 and not named[0].header.unusable:
            return named
    fitting = [series for series in named if not unfit(series, modality)]
    if not fitting:
        reasons = "; ".join(f"{series.describe()} is {unfit(series, modality)}" for series in named)
        raise MedSegError(f"No series fits ({reasons}): give an original grey-level scan of the model's modality.")
    one_series = len({(identity(series.frames[0]), series.variant) for series in fitting}) == 1
    if len(fitting) == 1 or (stacks and one_series):
        return fitting
    cause = "The series is split by gaps or changes of angle" if one_series else f"There are {len(fitting)} series"
    raise MedSegError(f"{cause} ({listed(fitting)}): choose one with --series '#n', its number or its UID.")
