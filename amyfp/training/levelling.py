"""Moving the reference VOI's edge until the SUVR is unbiased in people whom the U-Net has not seen.

The loss removes the bias in the training cases. But a network comes to know their anatomies, and places a stranger's
VOIs a little less well, which lowers the SUVR.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from amyfp.core.image import Array
from amyfp.core.parallel import default_workers
from amyfp.networks.devices import fast_dtype, map_on_shared_cores, mixed_precision
from amyfp.schemas.fingerprint import CaseFingerprint
from amyfp.training import losses
from amyfp.training.segmentation import SegmentationTask

_LEAST_SUBJECTS = 10
_MOST_SHIFT = 1.0
"""In logits: a fraction of a millimetre, and about 1.5% of the SUVR. A larger bias needs more training."""

logger = logging.getLogger(__name__)


@torch.no_grad()
def level_reference(task: SegmentationTask, cases: Sequence[CaseFingerprint], device: torch.device) -> None:
    """Shift the bias of the network's reference logits, by its errors on these cases."""
    plan, cases = task.network.plan, [case for case in cases if case.has_vois]
    # A patch holds only part of a VOI.
    if plan.published or plan.patch_size != plan.field_size or len({case.subject for case in cases}) < _LEAST_SUBJECTS:
        return
    workers = min(default_workers(), 2)  # Two forward passes need less memory than one step did.
    found = map_on_shared_cores(lambda case: _suvr_errors(task, case.case, device), cases, workers)
    errors = defaultdict(list)
    for case, own in zip(cases, found, strict=True):
        if own is not None:
            errors[case.subject].append(own)
    if shift := unbiasing_shift(errors):
        task.network.voi_head.bias.view(2, -1)[1] += shift
        logger.info("The reference VOI's logits were shifted by %+.2f, to level the SUVR in validation.", shift)


def unbiasing_shift(errors: Mapping[str, Sequence[Array]]) -> float:
    """From each subject's errors, as `_suvr_errors` gives them. The less sure a bias is, the less of it goes."""
    if len(errors) < _LEAST_SUBJECTS:
        return 0
    lowered, plain, raised = np.array([np.mean(own, axis=0) for own in errors.values()]).T
    bias, variance = plain.mean(), plain.var(ddof=1) / len(plain)
    effect = (raised - lowered).mean() / (2 * _MOST_SHIFT)
    if bias**2 <= variance or effect <= 0:
        return 0
    return float(np.clip(-(bias - variance / bias) / effect, -_MOST_SHIFT, _MOST_SHIFT))


@torch.no_grad()
def _suvr_errors(task: SegmentationTask, case: str, device: torch.device) -> Array | None:
    """The log of the SUVR over the true one, with the reference's logits lowered, as they are, and raised."""
    sample = task.sample(case, np.random.default_rng(0), device, augment=False)
    with mixed_precision(device, fast_dtype(device)):
        finest = task.network(sample["image"][None], sample["centre_mm"][None])[0]
    logits = task.network.voi_logits(finest.float()).flatten(2)
    vois, uptake = sample["vois"].flatten()[None], sample["uptake"].flatten()[None]
    errors = []
    for shift in (-_MOST_SHIFT, 0, _MOST_SHIFT):
        (target, reference), judged = losses.voi_mean_errors(
            logits + logits.new_tensor([[[0]], [[shift]]]), vois, uptake
        )
        errors.append(float(target - reference))
    return np.array(errors) if judged.all() else None
