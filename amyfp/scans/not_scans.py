"""Rules for what is left out. Each is narrow, since a scan that is wrongly left out is worse than one that fails."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from amyfp.core.errors import AmyfpError, ScanError
from amyfp.io.images import image_extension, image_stem
from amyfp.io.sidecar_files import BIDS_DESCRIPTION, parse_bids_name
from amyfp.io.sidecars import read_sidecar
from amyfp.scans.statements import why_unfit
from amyfp.schemas.norms import NORMS_FILE

_TARGET_FOLDERS = {kind + part for kind in ("labels", "vois", "masks", "mni") for part in ("tr", "ts")}
_BIDS_SIDE_FOLDERS = {"derivatives", "sourcedata", "code"}
_BIDS_OTHER_DATA = {"anat", "func", "dwi", "fmap", "perf"}
_MASK_NAME = re.compile(
    r"(^|[\W_])((brain)?mask|[ad]?seg|probseg|segmentation|labels?|labelmap|wmparc|vois?|rois?)$|^(aparc|voi_)",
    re.IGNORECASE,
)
# Not 'T1' or 'T2' alone, which also name time points.
_MR_NAME = re.compile(r"(^|[\W_])(t[12]w|flair|mprage)$", re.IGNORECASE)
_UNREAD_FORMATS = {
    "Interfile": (".i", ".hv", ".h33", ".i33", ".ifh"),
    "MINC": (".mnc", ".mnc.gz", ".mnc2"),
    "PAR/REC": (".par",),
    "AFNI": (".brik", ".brik.gz"),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".iso", ".gz", ".bz2", ".xz", ".zst")
PACKED_OR_UNREAD = (*_ARCHIVES, *(end for ends in _UNREAD_FORMATS.values() for end in ends))
_NOT_IMAGES = re.compile(
    r"\.([ct]sv|txt|json|xml|html?|md|log|pdf|png|jpe?g|svg|(doc|xls|ppt)[xm]?|od[tsp]|ipynb|exe|dll)(\.gz)?$|^dicomdir$"
)
_DETACHED_HEADERS = (".mhd", ".nhdr")
_SMALLEST_SCAN_BYTES = 64 * 64 * 32 * 2


def why_not_searched(folder: Path) -> str | None:
    if folder.name.startswith(".") or folder.name == "__MACOSX":
        return "a hidden folder"
    if folder.name.casefold() in _TARGET_FOLDERS:
        return "a dataset's folder of label maps or other targets"
    if os.path.lexists(folder / NORMS_FILE):
        return "a normal database"
    if folder.name in _BIDS_SIDE_FOLDERS and (folder.parent / BIDS_DESCRIPTION).exists():
        return "not the raw data of this BIDS dataset; give it as the input to read it"
    return None


def holds_results(folder: Path) -> bool:
    try:
        run = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(run, dict) and "amyfp_version" in run


def check_holds_results(folder: Path) -> None:
    if not holds_results(folder):
        raise AmyfpError(f"{folder} holds no run. Give the output folder of amyfp_predict.")


def why_not_read(path: Path) -> str | None:
    """For a file that may hold a scan in a form that amyfp cannot open."""
    name, convert = path.name.lower(), "which amyfp does not read; convert it to NIfTI"
    if image_stem(path) is not None:
        return f"{kind}, {convert}" if (kind := _text_header_format(path)) else None
    if kind := next((kind for kind, ends in _UNREAD_FORMATS.items() if name.endswith(ends)), None):
        return f"in the format {kind}, {convert}"
    if _NOT_IMAGES.search(name) or _is_detached_data(path):
        return None
    if ".nii" in name and (name.endswith(".gz") or not name.endswith(_ARCHIVES)) and ".tar" not in name:
        return "named like NIfTI but for its ending; if it is a whole file, make it end in .nii or .nii.gz"
    if name.endswith(_ARCHIVES):
        return "an archive; unpack it first"
    with suppress(OSError):
        if path.stat().st_size >= _SMALLEST_SCAN_BYTES:
            return "large enough for a scan, but in no format that amyfp knows; if it is one, convert it to NIfTI"
    return None


def _text_header_format(image: Path) -> str | None:
    """Interfile and Inveon use the extensions of Analyze and ECAT, but their headers are text."""
    extension = image_extension(image)
    if extension not in (".hdr", ".img", ".v"):
        return None
    beside = (image.with_name(f"{image.name}.hdr"), image.with_suffix(".hdr"), image.with_suffix(".hv"))
    for header in (image,) if extension == ".hdr" else (image, *beside):
        with suppress(OSError), header.open("rb") as file:
            start = file.read(512).lstrip().upper()
            if start.startswith(b"MATRIX7"):
                return None
            if start.startswith((b"!INTERFILE", b"INTERFILE")):
                return "in the format Interfile"
            if start.startswith(b"#") and header.suffix.lower() == ".hdr" and b"\0" not in start:
                return "in a format with a header of text, such as Inveon's"
    return None


def _is_detached_data(path: Path) -> bool:
    stem = re.sub(r"\.z?raw(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    return stem != path.name and any(path.with_name(f"{stem}{end}").exists() for end in _DETACHED_HEADERS)


def why_not_a_scan(image: Path) -> str | None:
    stem = image_stem(image) or ""
    try:
        keys = read_sidecar(image).keys
    except ScanError:  # It is reported when the scan is read.
        keys = None
    # What a sidecar states goes before what a name suggests.
    if not (keys and keys.says_pet):
        if _MASK_NAME.search(stem):
            return "a mask or label map, by its name; rename it if it is a scan"
        if _MR_NAME.search(stem):
            return "an MR image, by its name; rename it if it is a PET scan"
        entities, suffix = parse_bids_name(stem) or ({}, "")
        if "sub" in entities and suffix != "pet" and (image.parent.name in _BIDS_OTHER_DATA or suffix == "ct"):
            return f"a BIDS {suffix} image, not PET"
    return why_unfit(keys, stem) if keys else None
