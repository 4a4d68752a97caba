"""Tracers and their equations. An equation belongs to one tracer, window, target and reference.

The known tracers are the files in `resources/tracers/`, with the equations of `resources/metrics/`.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from amyfp.core.resources import TRACERS
from amyfp.schemas.base import Positive, Schema
from amyfp.schemas.metric import BUILTIN_METRICS, CENTILOID, MEAN_CORTICAL, Kind, Metric, Window

CARBON_11_HALF_LIFE_MIN = 20.364
FLUORINE_18_HALF_LIFE_MIN = 109.77

METRIC_OF_MEASURE = {"suvr": CENTILOID, "mcsuvr": MEAN_CORTICAL}
"""The measures whose equations give a scan its Centiloid."""


def measure_of(metric_name: str) -> str:
    return "suvr" if metric_name == CENTILOID.name else metric_name


def metric_name_of(measure: str) -> str:
    return CENTILOID.name if measure == "suvr" else measure


Measure = Annotated[str, Field(min_length=1), AfterValidator(measure_of)]
"""Whose SUVR an equation takes: a metric's name, or `suvr` for that of the standard Centiloid VOIs."""


class Equation(Schema):
    """Centiloid = slope x SUVR + intercept."""

    slope: Positive
    intercept: float
    measure: Measure = "suvr"

    def centiloid(self, suvr: float) -> float:
        return self.slope * suvr + self.intercept

    def suvr(self, centiloid: float) -> float:
        return (centiloid - self.intercept) / self.slope

    def __str__(self) -> str:
        return f"{self.slope:.5g} x {self.measure.upper()} {self.intercept:+.5g}"


class Tracer(Schema):
    name: str = Field(min_length=1)
    kind: Kind = "amyloid"
    aliases: tuple[str, ...] = ()
    window_min: Window | None = None
    """Minutes after injection in which its scans are read."""
    window_confirmed: bool = True
    """If not, a scan outside the window is reviewed, and never refused."""
    accepted_window_min: Window | None = None
    """A wider window within which frames are still accepted."""
    half_life_min: Positive | None = None
    equations: tuple[Equation, ...] = ()
    mcsuvr_cutoff: Positive | None = None
    """A scan is amyloid-positive above this mean cortical SUVR, without partial-volume correction."""

    def equation(self, measure: Measure) -> Equation | None:
        return next((equation for equation in self.equations if equation.measure == measure), None)

    def equation_of(self, metric: Metric) -> Equation | None:
        return next((each for each in self.equations if metric_name_of(each.measure) == metric.name), None)

    @field_validator("equations")
    @classmethod
    def _take_builtin_measures(cls, equations: tuple[Equation, ...]) -> tuple[Equation, ...]:
        known = [measure_of(name) for name, metric in BUILTIN_METRICS.items() if metric.kind == "amyloid"]
        if unknown := [equation.measure for equation in equations if equation.measure not in known]:
            raise ValueError(f"an equation's measure is {unknown[0]!r}. Use one of: {', '.join(known)}")
        return equations

    @model_serializer(mode="wrap")
    def _without_what_the_name_implies(self, handler: SerializerFunctionWrapHandler) -> Any:
        """So a dataset that was stored without these keys keeps its digest, and is not preprocessed again."""
        implied = find_tracer(self.name) or Tracer(name=self.name)
        unsaid = [key for key in ("kind", "window_confirmed") if getattr(self, key) == getattr(implied, key)]
        return {key: value for key, value in handler(self).items() if key not in unsaid}


def _with_published_rules(tracer: Tracer) -> Tracer:
    """With what the built-in metrics publish for its Centiloid, in the form in which datasets and models store it."""
    equations = tuple(
        Equation(slope=line.slope, intercept=line.intercept, measure=measure)
        for measure, metric in METRIC_OF_MEASURE.items()
        for line in metric.equations
        if line.tracer == tracer.name
    )
    cutoff = next((cutoff.suvr for cutoff in MEAN_CORTICAL.cutoffs if cutoff.tracer == tracer.name), None)
    return tracer.model_copy(update={"equations": equations, "mcsuvr_cutoff": cutoff})


def _read_known_tracers() -> tuple[Tracer, ...]:
    """In the order of the Centiloid's equations, so PiB is the first, and then by name."""
    files = {path.stem: Tracer.model_validate_json(path.read_bytes()) for path in TRACERS.glob("*.json")}
    names = dict.fromkeys([*(line.tracer for line in CENTILOID.equations), *sorted(files)])
    return tuple(_with_published_rules(files[name]) for name in names)


KNOWN_TRACERS = _read_known_tracers()
PIB = next(tracer for tracer in KNOWN_TRACERS if tracer.name == "pib")
PIB_LINE = PIB.equations[0]
"""It defines the Centiloid scale."""
AMYLOID_TRACERS = tuple(tracer for tracer in KNOWN_TRACERS if tracer.kind == "amyloid")

# As in [18F]AV-45, F-18 florbetapir, 18FAV45 and DICOM's Florbetapir F^18^.
_ISOTOPES = {
    CARBON_11_HALF_LIFE_MIN: re.compile(r"(?<![a-z0-9])(11\W*c|(c|carbon)\W*11(?!\d))|(11c|c11)$"),
    FLUORINE_18_HALF_LIFE_MIN: re.compile(r"(?<![a-z0-9])(18\W*f|(f|fluorine)\W*18(?!\d))|(18f|f18)$"),
}
_ANY_ISOTOPE = re.compile("|".join(pattern.pattern for pattern in _ISOTOPES.values()))
_MAX_WORDS_IN_A_NAME = 5
_TRANSLATIONS = {"florbetabene": "florbetaben", "flutemetamolo": "flutemetamol"}
"""They are no aliases, because a model keeps those that it was trained with, and a dataset's digest covers them."""


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ")


@lru_cache(1024)
def _spellings(name: str) -> frozenset[str]:
    """A name without letter case and punctuation, with its isotope and without: '[18F]AV-45' is also 'av45'."""
    plain = _plain(name)
    # In '18F-FBB' the isotope has its own F; in '18-florbetaben' it has none.
    forms = (plain, _ANY_ISOTOPE.sub("", plain), re.sub(r"^\W*18", "", plain))
    return frozenset(_TRANSLATIONS.get(word, word) for form in forms if (word := re.sub(r"\W", "", form)))


@lru_cache(1024)
def half_life_named_in(text: str) -> float | None:
    """The half-life in minutes of the isotope that a name carries, if it is carbon-11 or fluorine-18."""
    return next((half_life for half_life, isotope in _ISOTOPES.items() if isotope.search(_plain(text))), None)


def same_isotope(first_half_life_min: float | None, second_half_life_min: float | None) -> bool:
    """True too where either is unknown."""
    if not (first_half_life_min and second_half_life_min):
        return True
    return math.isclose(first_half_life_min, second_half_life_min, rel_tol=0.1)


def find_tracer(name: str, tracers: Iterable[Tracer] = KNOWN_TRACERS) -> Tracer | None:
    """The tracer with this name or alias. An isotope in the name must be the tracer's: 18F-PiB is not PiB."""
    wanted, half_life_min = _spellings(name), half_life_named_in(name)
    for tracer in tracers:
        named = any(wanted & _spellings(known) for known in (tracer.name, *tracer.aliases))
        if named and same_isotope(half_life_min, tracer.half_life_min):
            return tracer
    return None


def kind_of(name: str | None, tracers: Iterable[Tracer]) -> Kind:
    """A scan whose tracer is not known is judged as an amyloid scan."""
    return tracer.kind if (tracer := find_tracer(name or "", tracers)) else "amyloid"


def tracers_named_in(text: str, tracers: Sequence[Tracer] = KNOWN_TRACERS) -> tuple[Tracer, ...]:
    """The tracers in a header's free text, such as 'Amyvid (florbetapir F 18) 370 MBq'."""
    if tracer := find_tracer(text, tracers):
        return (tracer,)
    words = re.findall(r"\w+", _plain(text))
    runs = (words[start : start + count + 1] for start in range(len(words)) for count in range(_MAX_WORDS_IN_A_NAME))
    found = {tracer.name: tracer for run in runs if (tracer := find_tracer(" ".join(run), tracers))}
    return tuple(tracer for tracer in found.values() if same_isotope(half_life_named_in(text), tracer.half_life_min))


def window_change(tracer: Tracer, window_min: Window | None) -> dict[str, Any]:
    """The fields that move a tracer to another window. What was established for the old window does not come along."""
    if window_min in (None, tracer.window_min):
        return {}
    return {"window_min": window_min, "accepted_window_min": None, "equations": (), "mcsuvr_cutoff": None}


def with_equations(tracer: Tracer, equations: Sequence[Equation]) -> Tracer:
    """One that can give the Centiloid replaces all the tracer's, since another could take precedence over it unseen.

    Equations for further measures alone leave the Centiloid as it is.
    """
    restated = {equation.measure for equation in equations}
    replaces_all = not restated or restated & METRIC_OF_MEASURE.keys()
    kept = () if replaces_all else (equation for equation in tracer.equations if equation.measure not in restated)
    return tracer.model_copy(update={"equations": (*kept, *equations)})


def with_known_tracers(declared: Iterable[Tracer]) -> tuple[Tracer, ...]:
    """A dataset's tracers, then the known ones. In its usual window, a known one keeps whatever is not restated."""
    tracers = {}
    for tracer in declared:
        if known := find_tracer(tracer.name):
            stated = {key: getattr(tracer, key) for key in tracer.model_fields_set - {"name", "equations"}}
            equations = tracer.equations if "equations" in tracer.model_fields_set else None
            name, tracer = tracer.name, known.model_copy(update=window_change(known, tracer.window_min) | stated)
            tracer = tracer if equations is None else with_equations(tracer, equations)
            if not find_tracer(name, [tracer]):  # Its cases go by the name that it was declared under.
                tracer = tracer.model_copy(update={"aliases": (*tracer.aliases, name)})
        tracers[tracer.name] = tracer
    return (*tracers.values(), *(known for known in KNOWN_TRACERS if known.name not in tracers))
