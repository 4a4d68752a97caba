"""Find the scans in a file or a folder tree. Whatever looks like an image is either a source or listed as skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.io.dicom.headers import looks_like_dicom
from amyfp.io.images import DATA_HALVES, EXTENSIONS, image_extension, image_stem, other_half
from amyfp.io.results import IMAGE_FOLDERS
from amyfp.scans.case_names import safe_name, with_unique_cases
from amyfp.scans.channels import channels_in, source_around
from amyfp.scans.dicom_series import find_series
from amyfp.scans.not_scans import PACKED_OR_UNREAD, holds_results, why_not_a_scan, why_not_read, why_not_searched
from amyfp.scans.sources import Found, ScanSource, Skipped
from amyfp.schemas.channels import PET_ALONE, Channels

__all__ = ["Found", "ScanSource", "Skipped", "find_scans"]


def find_scans(path: Path, *, exclude: Sequence[Path] = (), channels: Channels = PET_ALONE) -> Found:
    """The scans at `path`, sorted by case. No voxel is read, so a damaged image is a source, and fails later.

    A file that is named outright is a scan whatever it is called; a DICOM file stands for its series.
    `exclude` lists files and folders below `path` to pass over, such as the output folder. With several `channels`,
    a case's files are one source, and any of them stands for it.
    """
    if not path.exists():
        raise AmyfpError(f"{path} does not exist. Give a scan, or a folder of scans.")
    if not path.is_dir():
        return _one_scan(path, channels)
    sources, skipped, dicom, stated_in = [], [], [], cache(channels_in)
    for entry in _walk(path, frozenset(item.resolve() for item in exclude), ()):
        if isinstance(entry, Skipped):
            skipped.append(entry)
        elif _is_dicom(entry):
            dicom.append(entry)
        elif reason := why_not_read(entry):
            skipped.append(Skipped(entry, reason))
        elif image_stem(entry):
            source = _source(entry, channels, stated_in(entry.parent))
            if reason := _why_unused(entry, source):
                skipped.append(Skipped(entry, reason))
            else:
                sources.append(source)
    series = find_series(dicom)
    in_order = sorted([*skipped, *series.skipped], key=lambda item: (item.path, item.reason))
    return Found(_with_subjects(with_unique_cases([*dict.fromkeys(sources), *series.sources], path)), tuple(in_order))


def _with_subjects(sources: Sequence[ScanSource]) -> tuple[ScanSource, ...]:
    first = {source.patient: source.case for source in reversed(sources) if source.patient}
    return tuple(
        replace(source, subject=f"patient of {first[source.patient]}") if source.patient else source
        for source in sources
    )


def _one_scan(path: Path, channels: Channels) -> Found:
    if _is_dicom(path):
        beside = (other for other in sorted(path.parent.iterdir()) if not other.name.startswith("."))
        series = find_series(dict.fromkeys([path, *filter(_is_dicom, beside)]))
        sources = tuple(source for source in series.sources if path in source.dicom_files)
        return Found(sources[:1], () if sources else series.skipped)
    if reason := why_not_read(path):
        raise AmyfpError(f"{path} is {reason}.")
    if image_stem(path) is None:
        raise AmyfpError(f"{path} is not an image that amyfp reads. Give DICOM, or one of: {', '.join(EXTENSIONS)}.")
    return Found((_source(path, channels, channels_in(path.parent)),), ())


def _source(path: Path, wanted: Channels, stated: Channels) -> ScanSource:
    """`stated` are the channels of the dataset that the file is in, of which the PET alone may be wanted."""
    if wanted.others:
        return source_around(path, wanted)
    if stated.others:
        return replace(source_around(path, stated), others=())
    case = safe_name((image_stem(path) or "").removesuffix("_0000"))
    return ScanSource(case, path, plain_case=case)


def _why_unused(image: Path, source: ScanSource) -> str | None:
    if image in dict(source.others).values():
        return None
    if image != source.path and source.path.exists():
        return f"named after the case {source.case}, but not a channel that is read"
    return why_not_a_scan(image)


def _walk(folder: Path, exclude: frozenset[Path], above: tuple[Path, ...]) -> Iterator[Path | Skipped]:
    """The files that may be scans, and what is left out for where it lies. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir())
        is_folder = [entry.is_dir() for entry in entries]
    except OSError as error:
        yield Skipped(folder, f"a folder that cannot be read: {error.strerror}")
        return
    results = holds_results(folder)
    for entry, descend in zip(entries, is_folder, strict=True):
        if exclude and entry.exists() and (entry.resolve() if entry.is_symlink() else real / entry.name) in exclude:
            continue
        if descend:
            below = _walk(entry, exclude, (*above, real))
            own = "among amyfp's results" if results and entry.name in IMAGE_FOLDERS else None
            if not (reason := own or why_not_searched(entry)):
                yield from below
            elif any(isinstance(item, Skipped) or _looks_like_an_image(item) for item in below):
                yield Skipped(entry, reason)
        elif image_extension(entry) in DATA_HALVES and other_half(entry):
            continue  # The pair is found by its header.
        elif entry.name.startswith("."):
            if _looks_like_an_image(entry):
                yield Skipped(entry, "a hidden file")
        elif results and entry.suffix == ".npz":
            continue
        elif results and image_extension(entry) == ".nii.gz":
            yield Skipped(entry, "among amyfp's results; move it to another folder if it is a scan")
        else:
            yield entry


def _looks_like_an_image(path: Path) -> bool:
    return image_stem(path) is not None or path.name.lower().endswith(PACKED_OR_UNREAD) or _is_dicom(path)


def _is_dicom(path: Path) -> bool:
    """By content, since DICOM files have any extension or none, .img among them."""
    if image_extension(path) not in (None, ".img"):
        return False
    try:
        return path.name.lower().endswith((".dcm", ".ima")) or (path.is_file() and looks_like_dicom(path))
    except OSError:
        # A file that cannot be opened, and has no extension to say otherwise, is better failed than passed over.
        return not path.suffix[1:].isalpha()
