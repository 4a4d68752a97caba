"""NIfTI-1 and -2, Analyze and MGH, through nibabel's headers.

`nibabel.load` is not used. It stops reading before a gzip checksum, so that a corrupt file passes; it finds a pair's
other half only in the same letter case; and it unpacks a whole MGZ file before its size can be refused.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer import mghformat

from amyfp.core.errors import ScanError
from amyfp.core.grids import slabs
from amyfp.core.image import Array, Image, affine_from
from amyfp.core.parallel import parallel_map
from amyfp.io.descriptions import attenuation_doubts
from amyfp.io.frames import Facts, Frames, check_size, damaged, reading
from amyfp.io.geometry import in_millimetres, is_usable, point_the_same_way, scaled

_MM_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
_SECONDS_BY_UNIT_CODE = {8: 1.0, 16: 0.001}
_MAX_TRAILING_BYTES = 2**20
_QUATERNION_ROUNDING = 1e-4

# nibabel reports each header field that it repairs, which would only clutter a command's output.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


def open_nifti(header_path: Path, data_path: Path, spm_matrix: Path | None = None) -> Frames:
    """A single file, where both paths are the same, or a hdr/img pair. Only Analyze takes SPM's .mat file."""
    block = _start_of(header_path)
    single = header_path == data_path
    kinds: tuple[Any, ...] = (nib.Nifti2Header, nib.Nifti1Header)
    if not single:
        kinds = (nib.nifti2.Nifti2PairHeader, nib.nifti1.Nifti1PairHeader, nib.Spm2AnalyzeHeader)
    kind = next((kind for kind in kinds if kind.may_contain_header(block)), None)
    if kind is None:
        raise damaged(header_path.name, "it does not begin with a NIfTI or Analyze header")
    header = kind(block[: kind.sizeof_hdr], check=False)
    header.check_fix(logger=_SILENT)
    if single and header.get_data_offset() == 0:
        header.set_data_offset(kind.single_vox_offset)
    placed = _spm_affine(spm_matrix) if spm_matrix and kind is nib.Spm2AnalyzeHeader else None
    frames = _frames(data_path.name, header, *(placed or _orientation(header)), partial(_read, data_path, header))
    return _with_further_statements(frames, header)


def open_mgh(path: Path) -> Frames:
    block = _start_of(path)[: mghformat.header_dtype.itemsize]
    # nibabel sets this flag on reading, and with it an orientation that the file does not have.
    known = bool(np.frombuffer(block, mghformat.header_dtype)["goodRASFlag"][0] > 0)
    header = mghformat.MGHHeader(block, check=False)
    header.check_fix(logger=_SILENT)
    return _frames(path.name, header, header.get_affine(), known, partial(_read, path, header))


def open_in_memory(name: str, image: Any) -> Frames:
    """A nibabel image, as it would be read if it were saved."""

    def read(shape: tuple[int, ...], affine: Array, indices: Sequence[int]) -> Iterator[Image]:
        with reading(name):
            frames = np.asarray(image.dataobj, np.float32).reshape(*shape, -1)
        return (Image(frames[..., index].copy(), affine) for index in indices)

    if isinstance(image, nib.AnalyzeImage):
        header = type(image)(image.dataobj, image.affine, image.header).header  # brought in line with the affine
        return _frames(name, header, *_orientation(header), read)
    if isinstance(image, nib.MGHImage):
        return _frames(name, image.header, image.affine, True, read)
    raise ScanError("format_unsupported", f"{name} is not NIfTI, Analyze or MGH.", "Convert it to NIfTI.")


def _opened(path: Path) -> BinaryIO:
    """ISA-L unpacks gzip two to three times as fast as zlib."""
    return cast(BinaryIO, (igzip.open if path.suffix.lower() in (".gz", ".mgz") else open)(path, "rb"))


def _start_of(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read(nib.Nifti2Header.sizeof_hdr)


def _orientation(header: Any) -> tuple[Array, bool]:
    """The sform, else the qform, else the voxel sizes alone; and whether the header can be taken at its word."""
    if not isinstance(header, nib.Nifti1Header):
        return header.get_best_affine(), False
    unit_mm = _MM_BY_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    stated = [header.get_sform()] if header["sform_code"] else []
    if header["qform_code"]:
        stated.append(_qform(header))
    usable = [affine for affine in stated if is_usable(affine)]
    if not usable:
        return scaled(header.get_base_affine(), unit_mm), False
    return scaled(usable[0], unit_mm), len(usable) == len(stated) and point_the_same_way(usable[0], usable[-1])


def _spm_affine(path: Path) -> tuple[Array, bool] | None:
    """None for another program's file. SPM99 wrote only `M`, which leaves left and right to each site's setting."""
    from scipy.io import loadmat

    try:
        stored = loadmat(os.fspath(path), variable_names=("mat", "M"))
        matrix = stored["mat"] if "mat" in stored else np.diag([-1, 1, 1, 1]) @ stored["M"]
        # Each frame may have its own, and MATLAB counts voxels from 1.
        affine = np.atleast_3d(matrix)[..., 0] @ affine_from(np.eye(3), (1, 1, 1))
    except Exception:  # scipy raises errors of many kinds.
        return None
    return (affine, "mat" in stored) if is_usable(affine) else None


def _with_further_statements(frames: Frames, header: Any) -> Frames:
    """What a sidecar may state again, and the free text that converters copy from the series' description."""
    is_nifti, (slope, intercept) = isinstance(header, nib.Nifti1Header), header.get_slope_inter()
    unit_s = _SECONDS_BY_UNIT_CODE.get(int(header["xyzt_units"]) & 0x38) if is_nifti else None
    text = bytes(header["descrip"]).decode("latin-1")
    findings = frames.facts.findings + attenuation_doubts({"header's description": text}, {})
    return replace(
        frames,
        facts=Facts(findings=findings, descriptions=(text,)),
        step_s=unit_s and unit_s * float(header["pixdim"][4]),
        scale=(slope or 1.0, intercept or 0.0) if header.get_data_dtype().kind in "iu" else None,
    )


def _qform(header: Any) -> Array:
    """Zeros if the quaternion is not a rotation. A half turn's is often rounded further than nibabel allows."""
    excess = sum(float(header[f"quatern_{part}"]) ** 2 for part in "bcd") - 1
    if not excess < _QUATERNION_ROUNDING:
        return np.zeros((4, 4))
    if excess > 0:
        header.quaternion_threshold = _QUATERNION_ROUNDING
    return np.asarray(header.get_qform())


def _frames(
    name: str, header: Any, affine: Array, orientation_known: bool, read: Callable[..., Iterator[Image]]
) -> Frames:
    dimensions = (*map(int, header.get_data_shape()), 1, 1)
    # Some writers give an unused axis the size 0, which NIfTI's own library reads as 1.
    shape, further = dimensions[:3], [size for size in dimensions[3:] if size not in (0, 1)]
    if len(further) > 1 or header.get_data_dtype().kind not in "iuf":
        raise ScanError(
            "format_unsupported",
            f"{name} holds colours or several values for each voxel.",
            "Export the PET image itself.",
        )
    count = further[0] if further else 1
    check_size(name, shape, count)
    affine, findings = in_millimetres(name, affine.astype(float), shape)
    return Frames(count, partial(read, shape, affine), orientation_known, Facts(findings=findings))


def _read(path: Path, header: Any, shape: tuple[int, ...], affine: Array, indices: Sequence[int]) -> Iterator[Image]:
    with reading(path.name), _opened(path) as file:
        dtype, start = header.get_data_dtype(), header.get_data_offset()
        slope, intercept = header.get_slope_inter()
        plane_bytes = shape[0] * shape[1] * dtype.itemsize

        def with_values(slab: Array, first_plane: int) -> tuple[Array, Array]:
            layout = (slab.shape, dtype, start + first_plane * plane_bytes, slope or 1.0, intercept or 0.0)
            return slab, np.asarray(ArrayProxy(file, layout, mmap=False), dtype=np.float32)

        for index in indices:
            data = np.empty(shape, np.float32, "F")
            # Filling fresh memory takes as long as unpacking the next slab, so another thread does it meanwhile.
            pairs = (with_values(data[slab], index * shape[2] + slab[2].start) for slab in slabs(shape, 2))
            for _ in parallel_map(lambda pair: np.copyto(*pair), pairs, 1):
                pass
            yield Image(data, affine)
        end = start + int(np.prod(header.get_data_shape(), dtype=np.int64)) * dtype.itemsize
        if file.tell() < end:
            file.seek(end - 1)
            if not file.read(1):
                raise damaged(path.name, "it ends before its last voxel")
        # gzip tests its checksum only when it is asked for more than there is.
        file.read(_MAX_TRAILING_BYTES)
