"""Measures that hold in a wider window than the Centiloid, as florbetapir's mean cortical SUVR does at 50-70 minutes.

A dynamic scan that has that window is averaged a second time, in the same pose, and measured in the same regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amyfp.core.digits import minutes
from amyfp.core.errors import ScanError
from amyfp.core.findings import Finding, note, status_of
from amyfp.inference.measuring import Regions
from amyfp.quantification.quantities import Quantity, quantify
from amyfp.quantification.suvr import metric_suvr
from amyfp.scans.reading import Scan
from amyfp.schemas.metric import Metric


@dataclass(frozen=True)
class WiderWindow:
    scan: Scan
    metrics: Sequence[Metric]
    """Those that gain their equation or cut-off there."""

    def quantities(self, regions: Regions) -> dict[str, Quantity]:
        tracer, window_min = self.scan.tracer, self.scan.window_min
        return {each.name: quantify(each, metric_suvr(each, regions), tracer, window_min) for each in self.metrics}

    @property
    def finding(self) -> Finding:
        names = " and ".join(metric.name for metric in self.metrics)
        cause = f"The frames of {minutes(self.scan.window_min)} minutes were averaged for {names}."
        return note("measure_in_wider_window", cause)


def wider_window(metrics: Sequence[Metric], scan: Scan) -> WiderWindow | None:
    """None if no measure would gain by it, or if the further frames have a fault, which then costs nothing else."""
    rules = (quantify(metric, None, scan.tracer, scan.window_min) for metric in metrics)
    lacking = [each.metric for each in rules if each.withheld and not (each.equation or each.cutoff)]
    if not (lacking and scan.in_wider_window):
        return None
    try:
        wider = replace(scan.in_wider_window(), tracer=scan.tracer)
    except ScanError:
        return None
    gaining = [metric for metric in lacking if not quantify(metric, None, scan.tracer, wider.window_min).withheld]
    return WiderWindow(wider, gaining) if gaining and status_of(wider.findings) == "ok" else None
