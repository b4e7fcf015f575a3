"""What a DICOM file's header says about each of its slices."""

import warnings
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ..errors import MedSegError, quoted
from .sources import Source

# Archives break the standard's value rules all the time, in ways that do not matter here.
warnings.filterwarnings("ignore", module="pydicom")

_NOT_SCANS = {"SEG", "RTDOSE", "RTSTRUCT", "RTPLAN", "SR", "PR", "KO", "REG", "DOC"}
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRDiffusionSequence",
    "MRImageFrameTypeSequence",
    "CTImageFrameTypeSequence",
)
VARIANTS = (
    "EchoNumbers",
    "EchoTime",
    "EffectiveEchoTime",
    "DiffusionBValue",
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "AcquisitionNumber",
)
"""What may tell apart two slices at one position."""


@dataclass(frozen=True, slots=True)
class Header:
    """What the slices of one series share.

    Attributes:
        unusable: Why it cannot be a scan, as a phrase; empty if it can.
    """

    patient: str
    study: str
    uid: str
    number: str
    description: str
    modality: str
    shape: tuple[int, int]
    pixel_mm: tuple[float, ...]
    unusable: str


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice: a file, or one frame of a multi-frame file.

    Attributes:
        index: Its place in the file.
        orientation: The directions along a row, then down a column.
        variant: Its image type, then its values of `VARIANTS`.
    """

    source: Source
    index: int
    header: Header
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    thickness_mm: float
    rescale: tuple[float, float]
    instance: float
    variant: tuple[str, ...]


def read_dataset(source: Source, *, pixels: bool) -> pydicom.Dataset:
    """Read a file leniently: one without a preamble too."""
    with source.open() as file:
        dataset = pydicom.dcmread(file, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
    return dataset


def read_frames(source: Source) -> list[Frame]:
    """Return a file's slices; none if it is not DICOM or holds no image.

    Raises:
        MedSegError: If it is DICOM but broken.
    """
    try:
        with source.open() as file:
            start = file.read(132)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise damaged(source) from error
    marked = start[128:] == b"DICM"
    if not marked and start[:2] not in (b"\x02\x00", b"\x08\x00", b"\x00\x08"):
        if start or source.location.suffix.lower() not in (".dcm", ".ima"):
            return []
        raise damaged(source)
    try:
        dataset = read_dataset(source, pixels=False)
        if "Rows" in dataset:
            return _frames(source, dataset)
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
        if (kind and "Image Storage" in kind.name) or (marked and not kind):
            raise EOFError
    except Exception as error:  # pydicom raises many types on a broken file.
        if marked:
            raise damaged(source) from error
    return []


def damaged(source: Source) -> MedSegError:
    """Return the error for a broken file."""
    return MedSegError(
        f"The DICOM file {quoted(source.location.name)} is truncated or damaged: copy or export it again."
    )


_TAGS: dict[str, Any] = {}


def _text(items: list[pydicom.Dataset], keyword: str) -> str:
    """Return an attribute of the first item that has it. Its bytes are used as they are: converting is slow."""
    tag = _TAGS.get(keyword) or _TAGS.setdefault(keyword, Tag(keyword))
    for item in items:
        if (element := item.get_item(tag)) is None:
            continue
        if isinstance(element, RawDataElement) and pydicom.datadict.dictionary_VR(tag) in ("DS", "IS", "CS", "UI"):
            return (element.value or b"").decode("ascii", "replace").strip(" \0")
        value = item[tag].value
        return "\\".join(map(str, value)) if item[tag].VM > 1 else "" if value is None else str(value)
    return ""


def _numbers(items: list[pydicom.Dataset], keyword: str) -> tuple[float, ...]:
    text = _text(items, keyword)
    return tuple(float(word) for word in text.split("\\")) if text else ()


def _frames(source: Source, dataset: pydicom.Dataset) -> list[Frame]:
    def groups(item: pydicom.Dataset) -> list[pydicom.Dataset]:
        return [item[name][0] for name in _GROUPS if item.get(name)]

    top = [dataset]
    count = int(_text(top, "NumberOfFrames") or 1)
    if not 0 < count <= 100_000:
        raise ValueError("NumberOfFrames")
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    shared = [item for entry in dataset.get("SharedFunctionalGroupsSequence") or [] for item in groups(entry)]
    names = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality")
    patient, study, uid, number, description, modality = (_text(top, name) for name in names)
    frames = []
    for index in range(count):
        items = [*(groups(own[index]) if own else []), *shared, dataset]
        position, orientation = _numbers(items, "ImagePositionPatient"), _numbers(items, "ImageOrientationPatient")
        pixel = tuple(round(side, 6) for side in _numbers(items, "PixelSpacing"))
        between = _numbers(items, "SpacingBetweenSlices")
        kind = _text(items, "FrameType") or _text(items, "ImageType")
        unusable = ""
        if modality in _NOT_SCANS:
            unusable = f"a DICOM {modality} object, not a scan"
        elif dataset.get("SamplesPerPixel", 1) > 1 or "COLOR" in _text(top, "PhotometricInterpretation"):
            unusable = "a colour image"
        elif "LOCALIZER" in kind:
            unusable = "a scout"
        elif not _placed(position, orientation, pixel) or (count > 1 and not own and not between):
            unusable = "an image without position, orientation or pixel size"
        elif count > 1 and not own:
            normal = np.cross(orientation[:3], orientation[3:])
            position = tuple((position + normal * index * between[0]).tolist())
        shape = (int(dataset.Rows), int(dataset.Columns))
        frames.append(
            Frame(
                source,
                index,
                Header(patient, study, uid, number, description, modality, shape, pixel, unusable),
                position,
                orientation,
                abs((*between, *_numbers(items, "SliceThickness"), 0.0)[0]),
                ((*_numbers(items, "RescaleSlope"), 1.0)[0] or 1.0, (*_numbers(items, "RescaleIntercept"), 0.0)[0]),
                (*_numbers(top, "InstanceNumber"), 0.0)[0],
                (kind, *(_text(items, name) for name in VARIANTS)),
            )
        )
    return frames


def _placed(position: tuple[float, ...], orientation: tuple[float, ...], pixel: tuple[float, ...]) -> bool:
    if (len(position), len(orientation), len(pixel)) != (3, 6, 2) or not np.isfinite(
        sum(position + orientation + pixel)
    ):
        return False
    dot = sum(a * b for a, b in zip(orientation[:3], orientation[3:], strict=True))
    return min(pixel) > 0 and abs(sum(part * part for part in orientation) - 2) < 0.1 and abs(dot) < 0.1
