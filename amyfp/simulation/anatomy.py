"""Label maps of brains and heads, brought into the simulator's frame."""

from pathlib import Path

import numpy as np
from skimage.morphology import dilation

from amyfp.atlas.anatomy import Registered, as_registered, register_anatomy
from amyfp.atlas.freesurfer import PAIRED_REGIONS
from amyfp.atlas.spaces import HEAD_AFFINE, HEAD_SHAPE
from amyfp.atlas.template import Template
from amyfp.atlas.tissues import HEAD_LABELS
from amyfp.core.errors import AmyfpError
from amyfp.core.image import Array, Image
from amyfp.io.images import read_labels
from amyfp.simulation.sources import LabelMap


def register(path: Path, template: Template) -> Registered:
    source = read_labels(path)
    missing = [name for name in ("cerebral_white_matter", "cerebellar_grey_matter") if not _has(source, name)]
    if missing or source.data.min() < 0:
        raise AmyfpError(f"{path} is not a FreeSurfer label map of a whole brain, such as aparc+aseg.mgz.")
    return as_registered(source) if path == template.labels_path else register_anatomy(source, template)


def make_head(label_map: LabelMap, template: Template) -> Array:
    """The head's labels on `HEAD_SHAPE`, in the template's shape, with CSF where its brain was."""
    if label_map.subject is None:  # The group atlas's head is stored so.
        return read_labels(label_map.path).data
    labels = register(label_map.path, template).in_template(HEAD_SHAPE, HEAD_AFFINE)
    if not np.isin(labels, HEAD_LABELS["bone"]).any():
        raise AmyfpError(f"{label_map.path} has no skull, so it is not a whole head. Give brains with --anatomy.")
    outer = [value for name, values in HEAD_LABELS.items() if name != "csf" for value in values]
    inside = ~np.isin(labels, outer)
    skull = np.isin(labels, HEAD_LABELS["bone"] + HEAD_LABELS["marrow"])
    labels[inside] = HEAD_LABELS["csf"][0]
    labels[inside & dilation(skull)] = HEAD_LABELS["meninges"][0]
    return labels.astype(np.int16)


def _has(image: Image, region: str) -> bool:
    return all((image.data == value).any() for value in PAIRED_REGIONS[region])
