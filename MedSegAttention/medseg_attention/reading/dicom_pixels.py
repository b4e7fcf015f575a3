"""The voxel values of DICOM slices."""

import tempfile
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from ..errors import MedSegError, quoted
from .dicom_frames import Frame, damaged, read_dataset
from .limits import check_voxels
from .sources import Source

AIR_HU = -1024
_BY_GDCM = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_BY_PYDICOM = (
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000,
    uid.JPEG2000Lossless,
)


def stored_values(source: Source) -> tuple[np.ndarray, pydicom.Dataset]:
    """Return a file's stored values, (frame, row, column), and its data set."""
    try:
        dataset = read_dataset(source, pixels=True)
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax not in _BY_PYDICOM + _BY_GDCM:
            raise MedSegError(
                f"{quoted(source.location.name)} is compressed as {syntax.name}, which cannot be decoded here: "
                "export the series uncompressed."
            )
        shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        check_voxels(shape)
        values = (
            _decode_with_gdcm(dataset) if syntax in _BY_GDCM else pydicom.pixels.pixel_array(dataset, view_only=True)
        )
        return values.reshape(shape), dataset
    except (MedSegError, MemoryError):
        raise
    except Exception as error:  # The decoders raise many types on a broken file.
        raise damaged(source) from error


def _decode_with_gdcm(dataset: pydicom.Dataset) -> np.ndarray:
    """SimpleITK has the lossless JPEG decoders, but reads only files; it gets one with the pixels and nothing else."""
    import SimpleITK as sitk

    bare = pydicom.Dataset()
    bare.update({element.tag: element for element in dataset.group_dataset(0x28) if element.tag.element <= 0x103})
    bare.add(dataset["PixelData"])
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory(prefix="medseg-") as folder:
        bare.save_as(Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(Path(folder, "pixels.dcm"), imageIO="GDCMImageIO"))


def real_values(frame: Frame, stored: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    """Return a slice's rescaled values, as int16 where they fit. In CT, padding becomes air."""
    slope, intercept = frame.rescale
    extremes = [float(value) * slope + intercept for value in (stored.min(), stored.max())]
    if (
        stored.dtype.kind != "f"
        and slope == 1
        and intercept.is_integer()
        and max(map(abs, [*extremes, intercept])) < 2**15
    ):
        values = stored.astype(np.int16)  # Unsigned values wrap here, and wrap back with the intercept.
        values += np.int16(intercept)
    else:
        values = (stored * np.float64(slope) + intercept).astype(np.float32)
    if frame.header.modality == "CT":
        limits = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
        # Writers mix up the signed and unsigned form of these; the cast undoes that.
        if (padding := np.array([limit for limit in limits if isinstance(limit, int)]).astype(stored.dtype)).size:
            as_tissue = -500 < float(padding[0]) * slope + intercept < 500 and stored[0, 0] != padding[0]
            if not as_tissue:
                values[(stored >= padding.min()) & (stored <= padding.max())] = AIR_HU
        if min(extremes) < AIR_HU:
            np.maximum(values, AIR_HU, out=values)
    return values
