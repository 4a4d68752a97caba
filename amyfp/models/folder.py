"""Model folders: JSON and safetensors. To read a scan, a model also needs the `ReferenceModel`.

MODEL/unet/fold_0/        network.json, weights.safetensors, validation.json, training.json, progress.png
MODEL/regressor/fold_0/   the same
"""

import hashlib
import logging
import shutil
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from amyfp.core.errors import AmyfpError
from amyfp.core.resources import BUILTIN_MODEL
from amyfp.io.json_files import read_json
from amyfp.models.archive import unpack_archive
from amyfp.schemas.channels import Channels
from amyfp.schemas.metric import Kind
from amyfp.schemas.model import NetworkDescription, ValidatedCase, Validation
from amyfp.schemas.plans import DEFAULT_PLANS, NETWORK_NAMES, FoldName, NetworkName
from amyfp.schemas.tracers import Tracer, kind_of, with_known_tracers

BUILTIN = "builtin"
JOINED_BY = " + "
"""Between the members in an ensemble's name."""

logger = logging.getLogger(__name__)


class _Scratch:
    """A folder that goes with the last reference to it. A `TemporaryDirectory` would warn of that."""

    def __init__(self) -> None:
        self.path = Path(mkdtemp(prefix="amyfp-model-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class FoldFolder:
    """One network, trained on one fold."""

    path: Path
    unpacked: _Scratch | None = field(default=None, compare=False)
    """The folder that an archive was unpacked into, which lasts for as long as its folds are in use."""

    @classmethod
    def of(cls, model: Path, network: NetworkName, fold: FoldName) -> "FoldFolder":
        return cls(model / network / f"fold_{fold}")

    @property
    def name(self) -> str:
        """Its place in the model: unet/fold_0."""
        return f"{self.description.network}/{self.path.name}"

    @property
    def description_path(self) -> Path:
        return self.path / "network.json"

    @property
    def weights_path(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def validation_path(self) -> Path:
        return self.path / "validation.json"

    @property
    def subjects_path(self) -> Path:
        return self.path / "subjects.json"

    @property
    def log_path(self) -> Path:
        return self.path / "training.json"

    @property
    def text_log_path(self) -> Path:
        return self.path / "training_log.txt"

    @property
    def curves_path(self) -> Path:
        return self.path / "progress.png"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def deciding_paths(self) -> tuple[Path, ...]:
        """The files that decide a result."""
        return self.description_path, self.weights_path, self.validation_path

    @property
    def is_fold_all(self) -> bool:
        return self.path.name == "fold_all"

    @property
    def finished(self) -> bool:
        return self.description_path.is_file()

    @cached_property
    def description(self) -> NetworkDescription:
        return read_json(self.description_path, NetworkDescription)

    @cached_property
    def validation(self) -> Validation:
        return read_json(self.validation_path, Validation)

    def validated(self, kind: Kind) -> list[ValidatedCase]:
        """The validation cases with this kind of tracer."""
        cases, tracers = self.validation.cases, with_known_tracers(self.description.dataset.tracers)
        names = {name for name in {case.tracer for case in cases} if kind_of(name, tracers) == kind}
        return [case for case in cases if case.tracer in names]


@dataclass(frozen=True)
class Model:
    """A model folder's finished folds. It has at least one."""

    path: Path
    unet: tuple[FoldFolder, ...]
    regressor: tuple[FoldFolder, ...]
    parts: tuple["Model", ...] = ()
    """The models that these folds come from, if this is an ensemble of several."""

    @property
    def members(self) -> tuple["Model", ...]:
        return self.parts or (self,)

    @property
    def folds(self) -> tuple[FoldFolder, ...]:
        return self.unet + self.regressor

    @property
    def is_builtin(self) -> bool:
        return self.path == BUILTIN_MODEL

    @property
    def name(self) -> str:
        return JOINED_BY.join(BUILTIN if member.is_builtin else str(member.path) for member in self.members)

    @property
    def tracers(self) -> tuple[Tracer, ...]:
        return with_known_tracers(tracer for fold in self.folds for tracer in fold.description.dataset.tracers)

    @property
    def channels(self) -> Channels:
        channels, *others = {fold.description.dataset.channels for fold in self.folds}
        if others:
            raise AmyfpError(f"The networks of {self.name} read different channels. Train the older ones again.")
        return channels

    def digest(self) -> str:
        return digest_of(path for fold in self.folds for path in fold.deciding_paths)


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def open_model(location: Path | str | None = None, folds: Sequence[FoldName] | None = None) -> Model:
    """The built-in model, or the one in an archive, a model folder, a dataset's results or one network's folder.

    Without `folds`, each network has its numbered folds, or else its fold all.
    """
    path = BUILTIN_MODEL if location in (None, BUILTIN) else Path(location or "").expanduser()
    if not path.exists():
        raise AmyfpError(f"There is no model folder or archive {path}.")
    unpacked = None
    if path.is_file():
        unpacked = _Scratch()
        unpack_archive(path, unpacked.path)
    elif (path / DEFAULT_PLANS).is_dir():
        path /= DEFAULT_PLANS
    root, wanted = unpacked.path if unpacked else path, NETWORK_NAMES
    if root.name in NETWORK_NAMES and any(root.glob("fold_*")):
        wanted, root = tuple(name for name in NETWORK_NAMES if name == root.name), root.parent
    unet, regressor = (_finished(root / name, folds, unpacked) if name in wanted else () for name in NETWORK_NAMES)

    found = {fold.path.name for fold in unet + regressor}
    if absent := [str(number) for number in folds or () if f"fold_{number}" not in found]:
        raise AmyfpError(f"{path} has no finished fold {', '.join(absent)}.")
    if not found:
        raise AmyfpError(f"{path} holds no finished network. Train one, or finish one with amyfp_train --c.")
    if folds and wanted == NETWORK_NAMES and not regressor and numbered_folds(root / "regressor"):
        if "all" in folds:
            regressor = _finished(root / "regressor", None, unpacked)
        else:  # Another fold has trained on this one's validation cases.
            logger.warning("The regressor has none of these folds, so it gives no second opinion.")
    refuse_conflicting_tracers(unet + regressor)
    return Model(path, unet, regressor)


def numbered_folds(network: Path) -> list[FoldFolder]:
    """The finished ones in a network's folder, however each was trained."""
    return [fold for path in sorted(network.glob("fold_[0-9]*")) if (fold := FoldFolder(path)).finished]


def refuse_conflicting_tracers(folds: Sequence[FoldFolder]) -> None:
    first: dict[str, tuple[FoldFolder, object]] = {}
    for fold in folds:
        for tracer in with_known_tracers(fold.description.dataset.tracers):
            meaning = (tracer.window_min, tracer.equations, tracer.mcsuvr_cutoff)
            if first.setdefault(tracer.name, (fold, meaning))[1] != meaning:
                raise AmyfpError(
                    f"{first[tracer.name][0].path} and {fold.path} were trained with different equations or windows "
                    f"for {tracer.name}. Train the older again, or choose one network (-m MODEL/unet) or fold (-f)."
                )


def _finished(network: Path, numbers: Sequence[FoldName] | None, unpacked: _Scratch | None) -> tuple[FoldFolder, ...]:
    if numbers and "all" in numbers and len(set(numbers)) > 1:
        raise AmyfpError("Choose either fold all or numbered folds, not both.")
    paths = {network / f"fold_{number}" for number in numbers} if numbers else network.glob("fold_*")
    folds = tuple(fold for path in sorted(paths) if (fold := FoldFolder(path, unpacked)).finished)
    folds = tuple(fold for fold in folds if not fold.is_fold_all) or folds
    for fold in folds:
        first, this = folds[0].description, fold.description
        if this.network != network.name:
            raise AmyfpError(f"{fold.path} holds a {this.network}, not a {network.name}.")
        if not (first.same_targets_as(this) and first.plan.same_network_as(this.plan)):
            raise AmyfpError(
                f"{folds[0].path} and {fold.path.name} were trained with other plans or labels, so they cannot be "
                "averaged. Choose folds with -f, or train them again."
            )
    return folds
