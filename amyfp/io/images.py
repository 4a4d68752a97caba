"""Image files, in any letter case. DICOM, which comes as a series, is in `amyfp.io.dicom.series`."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from amyfp.core.errors import ScanError
from amyfp.core.image import Image
from amyfp.io.atomic import atomic_path
from amyfp.io.ecat import open_ecat
from amyfp.io.frames import Frames, reading
from amyfp.io.itk import open_metaimage, open_nrrd
from amyfp.io.nifti import open_mgh, open_nifti

HEADER_HALVES = (".hdr", ".hdr.gz")
DATA_HALVES = (".img", ".img.gz")

# Labels that were saved as scaled integers come back a little off, and further off the larger they are.
_LABEL_TOLERANCE = 0.05
_LARGEST_EXACT_LABEL = 2**24


def _open_single_nifti(path: Path) -> Frames:
    return open_nifti(path, path)


def _open_pair(path: Path) -> Frames:
    other = other_half(path)
    if other is None:
        raise ScanError("file_damaged", f"{path.name} is half of a hdr/img pair.", "Put the other half beside it.")
    header, data = (path, other) if image_extension(path) in HEADER_HALVES else (other, path)
    return open_nifti(header, data, spm_matrix_file(path))


_OPENERS: dict[str, Callable[[Path], Frames]] = {
    **dict.fromkeys((".nii.gz", ".nii"), _open_single_nifti),
    **dict.fromkeys(HEADER_HALVES + DATA_HALVES, _open_pair),
    **dict.fromkeys((".mgz", ".mgh"), open_mgh),
    **dict.fromkeys((".nrrd", ".nhdr"), open_nrrd),
    **dict.fromkeys((".mha", ".mhd"), open_metaimage),
    **dict.fromkeys((".v", ".ecat"), open_ecat),
}
EXTENSIONS = tuple(_OPENERS)


def image_extension(path: Path) -> str | None:
    """The file's extension in lower case, or None if that is not an image's."""
    return next((end for end in EXTENSIONS if path.name.lower().endswith(end)), None)


def image_stem(path: Path) -> str | None:
    """The file's name without its extension, or None if that is not an image's."""
    extension = image_extension(path)
    return path.name[: -len(extension)] if extension else None


def other_half(path: Path) -> Path | None:
    """The img file of a hdr file, or the reverse, if it exists."""
    return _beside(path, DATA_HALVES if image_extension(path) in HEADER_HALVES else HEADER_HALVES)


def spm_matrix_file(path: Path) -> Path | None:
    return _beside(path, (".mat",))


def _beside(path: Path, ends: tuple[str, ...]) -> Path | None:
    spellings = (spell(end) for end in ends for spell in (str.lower, str.upper, str.title))
    return next(filter(Path.exists, (path.with_name(f"{image_stem(path)}{end}") for end in spellings)), None)


def open_image(path: Path) -> Frames:
    """Read and check an image file's header."""
    extension = image_extension(path)
    if extension is None:
        raise ScanError(
            "format_unsupported", f"{path.name} is not in a format that amyfp reads.", "Convert it to NIfTI."
        )
    with reading(path.name):
        return _OPENERS[extension](path)


def read_image(path: Path) -> Image:
    """One 3D volume as float32, in the file's own axis order, NaN kept."""
    frames = open_image(path)
    if frames.count > 1:
        raise ScanError(
            "format_unsupported",
            f"{path.name} holds {frames.count} volumes where one is needed.",
            "Save it as a 3D image.",
        )
    (image,) = frames.read([0])
    return image


def read_labels(path: Path) -> Image:
    """A label map as int32."""
    image = read_image(path)
    labels = np.rint(image.data)
    with np.errstate(invalid="ignore"):
        whole = (np.abs(image.data - labels) <= _LABEL_TOLERANCE) & (np.abs(labels) <= _LARGEST_EXACT_LABEL)
    if not whole.all():
        raise ScanError(
            "labels_invalid",
            f"{path.name} is not a label map: it holds values such as {image.data[~whole][0]:g}.",
            "Save labels as whole numbers, and resample them by nearest neighbour.",
        )
    return image.with_data(labels.astype(np.int32))


def to_nifti(image: Image) -> nib.Nifti1Image:
    """In the array's own type, under a fresh header."""
    nifti = nib.Nifti1Image(image.data, image.affine, dtype=image.data.dtype)
    nifti.header.set_xyzt_units("mm")
    return nifti


def warp_to_nifti(displacements_mm: Image) -> nib.Nifti1Image:
    """As ITK and ANTs keep a displacement field: with its vectors in LPS, along the fifth axis."""
    nifti = to_nifti(
        displacements_mm.with_data((displacements_mm.data * np.array((-1, -1, 1), np.float32))[..., None, :])
    )
    nifti.header.set_intent("vector")
    return nifti


def write_warp(path: Path, displacements_mm: Image) -> None:
    _write(path, warp_to_nifti(displacements_mm))


def write_image(path: Path, image: Image) -> None:
    _write(path, to_nifti(image))


def _write(path: Path, nifti: nib.Nifti1Image) -> None:
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        # With no name or time in gzip's header, the same image gives the same bytes.
        igzip.IGzipFile("", "wb", 2, file, 0) if path.suffix == ".gz" else nullcontext(file) as stream,
    ):
        nifti.to_stream(stream)
