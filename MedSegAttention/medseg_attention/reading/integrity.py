"""Checks for damage that ITK passes over, returning zeros or stale memory. They raise EOFError or zlib.error."""

import gzip
import math
import os
import re
import zlib
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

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


def check_nrrd(path: Path, image: sitk.Image) -> None:
    """Check the voxels that were read from a gzipped NRRD file against its checksum."""
    with path.open("rb") as file:
        header = b"".join(takewhile(lambda line: line not in (b"\n", b"\r\n"), file))
        data, start = path, file.tell()
    if detached := re.search(rb"(?im)^data ?file: *([^\r\n]*)", header):
        data, start = path.parent / os.fsdecode(detached[1]), 0
    if not (re.search(rb"(?im)^encoding: *gz", header) and data.is_file()):  # It may name a list of files.
        return
    with data.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        if int.from_bytes(file.read(4), "little") == zlib.crc32(sitk.GetArrayViewFromImage(image).data):
            return
        file.seek(start)  # ITK may only have reordered the bytes, which takes unpacking them again to tell.
        skipped = re.search(rb"(?im)^line ?skip: *(\d+)", header)
        for _ in range(int(skipped[1]) if skipped else 0):
            file.readline()
        _unpacked_length(file)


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
        with data.open("rb") as file:
            file.seek(start)
            length = _unpacked_length(file)
    component = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if length < math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * component:
        raise EOFError


def _unpacked_length(file: BinaryIO) -> int:
    """Unpack a zlib or gzip stream to its end, where its checksum is tested."""
    stream, length = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    while not stream.eof:
        if not (chunk := stream.unconsumed_tail or file.read(_CHUNK)):
            raise EOFError
        length += len(stream.decompress(chunk, 16 * _CHUNK))
    return length
