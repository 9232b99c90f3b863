import json

from click.testing import CliRunner

from icl_core.bench import paper
from icl_core.cli.main import cli
from icl_core.model.generic.network import load_generic_model
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED


def test_refinement_and_pi_design_on_random_rigs():
    options = f"bench learning --part refinement --part pi --rigs 4 --first-seed {FIRST_DEVELOPMENT_SEED} --json"
    figures = json.loads(CliRunner().invoke(cli, options, catch_exceptions=False).stdout)
    assert figures["refinement"]["random rigs"]["ended worse"] == 0
    assert figures["pi"]["random rigs"]["stable"] == 4


def test_the_papers_third_case_in_small(monkeypatch):
    monkeypatch.setattr(paper, "REPEATS", 1)
    monkeypatch.setattr(paper, "QUERIES", ("ramp",))
    examples = paper.examples_of(paper.Case(paper.SLIDE.taught_on, 1, {}))
    models = paper.finetuned(paper.pretrained_only(load_generic_model().backbone), examples)
    rmse = paper.contest(paper.SLIDE.tested_on["slide"], models | {"bundled": (None, "icl")})["ramp"].rmse_rad_s
    assert max(rmse["bundled"], rmse["icl"]) < min(rmse["physics"], rmse["pi-tuned"])
    assert rmse.keys() == {"pi-tuned", "physics", "icl", "icl-direct", "bundled"}
