"""Verify a dataset, fingerprint it, plan both networks for the memory at hand, and preprocess it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from amyfp.cli import command
from amyfp.core.heap import lasting_imports

if TYPE_CHECKING:
    from amyfp.schemas.plans import NetworkPlan


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_plan_and_preprocess", description=__doc__)
    command.add_dataset(parser)
    parser.add_argument(
        "-gpu_memory_target",
        dest="memory_gb",
        type=command.positive_number,
        metavar="GB",
        help="the memory that training may use, on a GPU or a CPU (default: what suits the device)",
    )
    parser.add_argument(
        "-pl", dest="planner", default="default", help="default, published, published_small, check, or your own"
    )
    parser.add_argument(
        "-overwrite_target_spacing",
        dest="spacing_mm",
        type=command.positive_number,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="in mm: left to right, back to front, bottom to top",
    )
    parser.add_argument(
        "--field_mm",
        type=command.positive_number,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="the box about the head's centre that the networks read, along the same axes",
    )
    command.add_learning_rate(parser, "of both networks, in place of the planner's")
    parser.add_argument(
        "-overwrite_plans_name", dest="plans_name", default="amyfpPlans", metavar="NAME", help="to keep several plans"
    )
    parser.add_argument(
        "--verify_dataset_integrity",
        dest="verify",
        action="store_true",
        help="verify again even if no file has changed; new or changed data is always verified",
    )
    command.add_device(parser)
    command.add_workers(parser)
    return command.run(parser, _plan_and_preprocess, argv)


def _plan_and_preprocess(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.schemas.plans import DEFAULT_PLANS
        from amyfp.workflows.plan_and_preprocess import plan_and_preprocess

    plans = plan_and_preprocess(**vars(arguments))
    print(f"\nPlanned for {plans.budget.memory_gb:g} GB on a {plans.budget.device} device.")
    for title, plan in (("U-Net", plans.unet), ("Regressor", plans.regressor)):
        print(f"\n{title}")
        choices = _choices(plan)
        width = max(map(len, choices.values()))
        for name, choice in choices.items():
            print(f"  {name:<20} {choice:<{width}}  {plan.reasons.get(name, '')}")
    named = f" -p {arguments.plans_name}" * (arguments.plans_name != DEFAULT_PLANS)
    print(f"\nNext: amyfp_train {arguments.dataset} unet{named}, and amyfp_train {arguments.dataset} regressor{named}")


def _choices(plan: "NetworkPlan") -> dict[str, str]:
    def by(values: Iterable[float]) -> str:
        return "x".join(f"{value:g}" for value in values)

    recipe = plan.recipe
    spans = {
        name: "{:g} to {:g}".format(*getattr(recipe, name)) for name in ("input_range", "noise_sd", "blur_sigma_mm")
    }
    return {
        "spacing_mm": by(plan.spacing_mm),
        "field_size": by(plan.field_size),
        "patch_size": by(plan.patch_size),
        "depth": str(len(plan.stages)),
        "kernels": " ".join(by(stage.kernel) for stage in plan.stages),
        "strides": " ".join(by(stage.stride) for stage in plan.stages),
        "widths": " ".join(str(stage.channels) for stage in plan.stages),
        **({"level_percentile": str(recipe.level_percentile), **spans} if recipe.view == "head" else {}),
        "batch_size": str(plan.batch_size),
        "training_steps": str(plan.training_steps),
        "learning_rate": f"{plan.recipe.learning_rate:g}",
        "estimated_memory_gb": f"{plan.estimated_memory_gb:.2f}",
    }
