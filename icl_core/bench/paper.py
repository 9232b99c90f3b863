"""The paper's three motor cases, through the driver and the emulator. Every figure is simulated."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from icl_core.files.export.plots import save_comparison
from icl_core.jobs import SILENT, Job
from icl_core.model.backbone import Backbone
from icl_core.model.motor.network import MotorConfig, MotorModel, load_motor_model
from icl_core.signals import Capture, Profile
from icl_core.signals.moves import preset
from icl_core.sim import rigs
from icl_core.sim.rigs import NamedRig
from icl_core.training.finetune import LAYERS, Layer, finetune_layer
from icl_core.workflow.compare import Comparison, compare
from icl_core.workflow.default_moves import covered
from icl_core.workflow.learning.examples import Example, play_examples
from icl_core.workflow.learning.finetune import EPOCHS
from icl_core.workflow.learning.finetune_targets import lessons_from
from icl_core.workflow.predict import identify
from icl_core.workflow.session import Session, connect_emulated
from icl_core.workflow.tune import TUNED, tune

Table = dict[str, dict[str, float]]
Prompter = Callable[[Session], Capture]
Contender = tuple[MotorModel | None, str]  # a model, or None for the bundled one, and its method

LOADS_KG_M2 = (0.0, 5e-5, 2e-4, 3.5e-4, 5e-4)
UNSEEN_LOAD_KG_M2 = 1e-4
EMPTY_KG, LIGHT_KG, HEAVY_KG = 2.0, 5.0, 14.0  # the slide's carriage with its load
QUERIES = ("ramp", "step")
REPEATS = 3
PAPER_RATIOS = (0.70 / 0.70, 0.76 / 0.48, 0.46 / 0.45, 1.70 / 1.13)  # its Table 1: physics over model, on ramps
# A head that has never been trained passes on nothing from its inner layers, so its prior is what learns.
FIRST_LAYERS = {"icl": Layer("head.settings", 5e-3), "icl-direct": Layer("backbone.prediction.layers.0", 3e-3)}
ADAPTED_LAYERS = {"icl-direct": LAYERS["icl-direct"]}
PLOTTED = (TUNED, "physics", "adapted", "icl")
NAMES = {
    TUNED: "well-tuned PI",
    "physics": "physics",
    "icl-direct": "direct path, finetuned",
    "adapted": "motor-adapted direct path, finetuned",
    "finetuned": "solve head, finetuned",
    "icl": "bundled default",
}


@dataclass(frozen=True)
class Case:
    taught_on: tuple[NamedRig, ...]
    runs_each: int
    tested_on: Mapping[str, NamedRig]


MOTORS = Case(
    tuple(motor(load) for motor in (rigs.bldc, rigs.stepper) for load in LOADS_KG_M2),
    2,
    {
        "bldc": rigs.bldc(UNSEEN_LOAD_KG_M2),
        "stepper": rigs.stepper(UNSEEN_LOAD_KG_M2),
        "unseen-motor": rigs.stepper(UNSEEN_LOAD_KG_M2, rigs.QSH5718_56),
    },
)
SLIDE = Case((rigs.slide(EMPTY_KG), rigs.slide(HEAVY_KG)), 5, {"slide": rigs.slide(LIGHT_KG)})


def chirp(session: Session) -> Capture:
    return session.capture()


def pretrained_only(backbone: Backbone) -> MotorModel:
    """A model that has seen no motor: the generic backbone, and a solve head that is still a fixed prior."""
    model = MotorModel(MotorConfig(backbone=backbone.config))
    model.backbone = copy.deepcopy(backbone)
    return model.eval()


def examples_of(case: Case, prompter: Prompter = chirp, job: Job = SILENT) -> list[Example]:
    """As in the paper: the prompt under the untuned PI, and queries under a well-tuned PI with physics feedforward."""
    examples: list[Example] = []
    for number, rig in enumerate(case.taught_on):
        job.report("Collecting examples", number / len(case.taught_on))
        with _session(rig) as session:
            capture = chirp(session)
            prompt, gains = capture if prompter is chirp else prompter(session), tune(session, capture).gains
            runs = play_examples(
                session, identify(capture), case.runs_each, gains=gains, method="physics", first=len(examples)
            )
            examples += [replace(example, prompt=prompt) for example in runs]
    return examples


def finetuned(
    base: MotorModel, examples: Sequence[Example], job: Job = SILENT, layers: Mapping[str, Layer] = FIRST_LAYERS
) -> dict[str, Contender]:
    """One layer for each method. All the examples train, as the test rigs are the held-out data here."""
    lessons = lessons_from(examples, base, job)
    return {
        method: (finetune_layer(base, lessons, method, layer, EPOCHS, job)[0], method)
        for method, layer in layers.items()
    }


def contest(rig: NamedRig, contenders: Mapping[str, Contender], prompter: Prompter = chirp) -> dict[str, Comparison]:
    """For each query. All feedforward methods run under the gains found, and the baselines always get the chirp."""
    with _session(rig) as session:
        capture = chirp(session)
        prompt, tuned_gains = capture if prompter is chirp else prompter(session), tune(session, capture).gains
        known = {name: (identify(prompt, model), method) for name, (model, method) in contenders.items()}

        baseline, baselines = identify(capture), (TUNED, "physics")

        def run(move: Profile) -> Comparison:
            tables = {name: each.table(move, method) for name, (each, method) in known.items()}
            return compare(session, baseline, move, baselines, repeats=REPEATS, tuned_gains=tuned_gains, tables=tables)

        reach = covered([capture], session.limits)
        return {query: run(preset(query, *reach).profile(session.rate_hz)) for query in QUERIES}


def table_one(backbone: Backbone, plots: Path | None = None, job: Job = SILENT) -> dict[str, Table]:
    """RMSE in rad/s, and the physics baseline's over each model's, for each query and test rig."""
    base = pretrained_only(backbone)
    results: dict[str, dict[str, Comparison]] = {}
    for case in (MOTORS, SLIDE):
        examples = examples_of(case, job=job)
        models, adapted = finetuned(base, examples, job), finetuned(load_motor_model(), examples, job, ADAPTED_LAYERS)
        contenders = {"icl-direct": models["icl-direct"], "adapted": adapted["icl-direct"]}
        contenders |= {"finetuned": models["icl"], "icl": (None, "icl")}
        for column, rig in case.tested_on.items():
            job.report(f"Testing on {rig.description}")
            results[column] = contest(rig, contenders)
            if plots:
                _plot(plots, column, rig, results[column])

    figures: dict[str, Table] = {}
    for query in QUERIES:
        rmse = {
            name: {column: result[query].rmse_rad_s[method] for column, result in results.items()}
            for method, name in NAMES.items()
        }
        figures[f"{query}: RMSE in rad/s"] = rmse
        figures[f"{query}: physics / method"] = {
            name: {column: rmse["physics"][column] / value for column, value in row.items()}
            for name, row in rmse.items()
            if name != "physics"
        }
    figures["ramp: physics / method"]["the paper, measured"] = dict(zip(results, PAPER_RATIOS, strict=True))
    return figures


def _plot(folder: Path, column: str, rig: NamedRig, comparisons: Mapping[str, Comparison]) -> None:
    for query, comparison in comparisons.items():
        runs = {method: comparison.runs_of(method)[0].capture for method in PLOTTED}
        save_comparison(folder / f"paper-{column}-{query}.png", runs, f"{rig.description}: {query}")


@contextmanager
def _session(rig: NamedRig) -> Iterator[Session]:
    with connect_emulated(rig) as session:
        session.use_gains(session.check().starting_gains)  # a bare stepper's own cannot break its friction
        yield session
