"""Checks for damage that ITK passes over, returning zeros or stale memory. They raise EOFError or zlib.error."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

from ..errors import MedSegError, quoted

_CHUNK = 1 << 20


def check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """Check that a NIfTI file holds all its voxels."""
    sizes = [int(reader.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(reader.GetMetaData("dim[0]")))]
    needed = int(float(reader.GetMetaData("vox_offset"))) + math.prod(sizes) * int(reader.GetMetaData("bitpix")) // 8
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
        length = file.seek(-4, os.SEEK_END) + 4
        if compressed and int.from_bytes(file.read(), "little") == needed % 2**32:  # gzip ends with the length.
            return
    if compressed:
        with gzip.open(path) as unpacked:
            length = unpacked.seek(0, os.SEEK_END)
    if length < needed:
        raise EOFError


def meta_header(path: Path) -> re.Match[bytes]:
    """Return a MetaImage header: its fields, then the name of its data file."""
    with path.open("rb") as file:
        found = re.match(rb"(.*?)ElementDataFile *= *([^\r\n]*)\r?\n?", file.read(_CHUNK), re.DOTALL)
    if not found:
        raise EOFError
    return found


def check_meta(path: Path, header: re.Match[bytes], reader: sitk.ImageFileReader) -> None:
    """Check that a MetaImage file's data is there and whole."""
    name = header[2].strip()
    if b"%" in name or name.startswith(b"LIST"):
        raise MedSegError(f"{quoted(path.name)} spreads its voxels over many files: save it as one .mha or .nii.gz.")
    local = name.upper() == b"LOCAL"
    data, start = (path, header.end()) if local else (path.parent / os.fsdecode(name), 0)
    if not data.is_file():
        raise MedSegError(f"{quoted(path.name)} needs its data file {quoted(data.name)}: put that beside it.")
    length = data.stat().st_size - start
    if re.search(rb"CompressedData *= *[Tt]", header[1]):
        stream, length = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
        with data.open("rb") as file:
            file.seek(start)
            while not stream.eof:
                if not (chunk := stream.unconsumed_tail or file.read(_CHUNK)):
                    raise EOFError
                length += len(stream.decompress(chunk, 16 * _CHUNK))
    component = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if length < math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * component:
        raise EOFError
