"""Run in nnU-Net's environment as DATASET MINUTES: trains its 3d_fullres plan, with its schedule fitted to the time.

nnU-Net counts in epochs of 250 steps, and a CPU does not finish one. The last line printed is JSON.
"""

import json
import sys
import time

import torch
from nnunetv2.run.run_training import get_trainer_from_args

if __name__ == "__main__":
    trainer = get_trainer_from_args(sys.argv[1], "3d_fullres", 0, device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train()
    began, budget_s, ends = time.monotonic(), 60 * float(sys.argv[2]), [0.0]
    while ends[-1] < budget_s:
        trainer.lr_scheduler.step(trainer.num_epochs * ends[-1] / budget_s)
        trainer.train_step(next(trainer.dataloader_train))
        ends.append(time.monotonic() - began)
    trainer.on_train_end()
    weights = sum(weight.numel() for weight in trainer.network.parameters())
    print(json.dumps({"steps": len(ends) - 1, "step_s": (ends[-1] - ends[1]) / (len(ends) - 2), "weights": weights}))
