import json

from click.testing import CliRunner

from icl_core.cli.main import cli


def test_the_bundled_weights_on_a_sample_of_unseen_systems(tmp_path):
    words = ["bench", "pretraining", "--systems", "24", "--plots", str(tmp_path), "--json"]
    figures = json.loads(CliRunner().invoke(cli, words, catch_exceptions=False).stdout)
    rmse = {name: row["mean"] for name, row in figures["rmse"].items()}
    assert rmse["codec"] < 0.010
    assert rmse["direct path, broadband"] < 0.25 * rmse["predicting zero"]
    assert rmse["solve head, broadband"] < 0.023
    assert figures["retrieval"]["query pair to broadband pair"]["top-1"] > 0.7
    assert len(list(tmp_path.glob("pretraining-*.png"))) == 4
