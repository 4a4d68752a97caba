"""Rules for what is left out. Each is narrow, since a scan that is wrongly left out is worse than one that fails."""

import json
import re
from pathlib import Path

from amyfp.core.errors import ScanError
from amyfp.io.images import image_stem
from amyfp.io.sidecars import BIDS_DESCRIPTION, parse_bids_name, read_sidecar

_LABEL_FOLDERS = {"labelstr", "labelsts", "voistr", "voists"}
_BIDS_SIDE_FOLDERS = {"derivatives", "sourcedata", "code"}
_BIDS_OTHER_DATA = {"anat", "func", "dwi", "fmap", "perf"}
_MASK_NAME = re.compile(
    r"(^|[\W_])((brain)?mask|[ad]?seg|probseg|segmentation|labels?|labelmap|wmparc|vois?|rois?)$|^(aparc|voi_)",
    re.IGNORECASE,
)
# Not 'T1' or 'T2' alone, which also name time points.
_MR_NAME = re.compile(r"(^|[\W_])(t[12]w|flair|mprage)$", re.IGNORECASE)
# A converted scan often shows this only in its name: Brain_NAC_3, or BIDS's rec-nacstat.
_UNCORRECTED_NAME = re.compile(r"[\W_](nac|noac|nonac)([\W_]|$)|_rec-nac", re.IGNORECASE)
_UNREAD_FORMATS = (
    ".mnc",
    ".mnc.gz",
    ".i",
    ".hv",
    ".par",
    ".brik",
    ".brik.gz",
    ".nii.bz2",
    ".nii.zst",
    ".v.gz",
    ".dcm.gz",
)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


def why_not_searched(folder: Path) -> str | None:
    if folder.name.startswith(".") or folder.name == "__MACOSX":
        return "a hidden folder"
    if folder.name.casefold() in _LABEL_FOLDERS:
        return "a dataset's folder of label maps"
    if folder.name in _BIDS_SIDE_FOLDERS and (folder.parent / BIDS_DESCRIPTION).exists():
        return "not the raw data of this BIDS dataset; give it as the input to read it"
    return None


def holds_results(folder: Path) -> bool:
    try:
        run = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(run, dict) and "amyfp_version" in run


def why_not_read(path: Path) -> str | None:
    """For a file that may hold a scan in a form that amyfp cannot open."""
    if path.name.lower().endswith(_ARCHIVES):
        return "an archive; unpack it first"
    if path.name.lower().endswith(_UNREAD_FORMATS):
        return "in a format that amyfp does not read; convert it to NIfTI"
    return None


def why_not_a_scan(image: Path) -> str | None:
    stem = image_stem(image) or ""
    if _MASK_NAME.search(stem):
        return "a mask or label map, by its name; rename it if it is a scan"
    if _MR_NAME.search(stem):
        return "an MR image, by its name; rename it if it is a PET scan"
    if _UNCORRECTED_NAME.search(stem):
        return "PET without attenuation correction, by its name; rename it if it has one"
    entities, suffix = parse_bids_name(stem) or ({}, "")
    if "sub" in entities and suffix != "pet" and (image.parent.name in _BIDS_OTHER_DATA or suffix == "ct"):
        return f"a BIDS {suffix} image, not PET"
    try:
        return read_sidecar(image).why_unfit()
    except ScanError:  # It is reported when the scan is read.
        return None
