"""Pictures of the pretraining benchmark."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from icl_core.bench.pretraining import CODEC, Scores, backbone_outputs
from icl_core.model.generic.network import GenericModel
from icl_core.model.generic.predict import predict_response
from icl_core.signals.arrays import Array, rms
from icl_core.storage import replacing
from icl_core.training.generic import corpus
from icl_core.training.generic.corpus import BROADBAND_PAIR, QUERY_PAIR
from icl_core.training.generic.systems import SYSTEM_TYPES

_QUANTILES = {"median": 0.5, "95th percentile": 0.95}
_SHOWN = 4000  # samples, around the largest error


def write_plots(model: GenericModel, scores: Scores, folder: Path) -> None:
    figures = {
        "codec": _reconstructions(model, scores),
        "direct": _predictions(model, scores, "direct path"),
        "head": _predictions(model, scores, "solve head"),
        "embeddings": _embeddings(scores),
    }
    for name, figure in figures.items():
        with replacing(folder / f"pretraining-{name}.png") as scratch:
            figure.savefig(scratch, dpi=90)


def _example_at(scores: Scores, errors: Array, quantile: float) -> corpus.Example:
    """NaN marks the systems to leave out."""
    return corpus.generate(scores.numbers[int(np.nanargmin(np.abs(errors - np.nanquantile(errors, quantile))))])


def _compare(axes: Axes, true: Array, estimate: Array, label: str, title: str) -> slice:
    start = int(np.clip(np.abs(estimate - true).argmax() - _SHOWN // 2, 0, len(true) - _SHOWN))
    shown = slice(start, start + _SHOWN)
    samples = np.arange(len(true))[shown]
    axes.plot(samples, true[shown], color="black", linewidth=2, label="true")
    axes.plot(samples, estimate[shown], color="tab:orange", linewidth=1.1, label=label)
    axes.set_title(f"{title}: RMSE {rms(estimate - true):.2g}", fontsize=10)
    axes.set_xlabel("sample")
    return shown


def _reconstructions(model: GenericModel, scores: Scores) -> Figure:
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, (name, quantile) in zip(figure.subplots(1, 2), _QUANTILES.items(), strict=True):
        example = _example_at(scores, scores.rmse[CODEC], quantile)
        signals, rebuilt = np.concatenate([example.x, example.y]), backbone_outputs(model, example)[0].double().numpy()
        worst = np.square(rebuilt - signals).sum(axis=1).argmax()
        _compare(axes, signals[worst], rebuilt[worst], "reconstructed", f"Worst signal of the {name} system")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _predictions(model: GenericModel, scores: Scores, path: str) -> Figure:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for row, family in zip(figure.subplots(2, 2), ("LTI", "NTI"), strict=True):
        member = (scores.system_types == "nonlinear") == (family == "NTI")
        errors = np.where(member, scores.rmse[f"{path}, broadband"], np.nan)
        for axes, (name, quantile) in zip(row, _QUANTILES.items(), strict=True):
            example = _example_at(scores, errors, quantile)
            query = example.x[QUERY_PAIR]
            if path == "direct path":
                predicted = backbone_outputs(model, example)[2][BROADBAND_PAIR].double().numpy()
            else:
                predicted = predict_response(example.x[BROADBAND_PAIR], example.y[BROADBAND_PAIR], query, model=model)
            title = f"{family}, {name} ({example.input_types[BROADBAND_PAIR]} prompt)"
            shown = _compare(axes, example.y[QUERY_PAIR], predicted, path, title)
            axes.plot(np.arange(len(query))[shown], query[shown], color="0.75", linewidth=0.7, zorder=0, label="input")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _embeddings(scores: Scores) -> Figure:
    places = TSNE(metric="cosine", perplexity=min(30, len(scores.z) / 3), random_state=0).fit_transform(
        scores.z[:, BROADBAND_PAIR].numpy()
    )
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    for system_type in SYSTEM_TYPES:
        across, up = places[scores.system_types == system_type].T
        axes.scatter(across, up, s=7, label=system_type)
    axes.set(title="t-SNE of z, from each system's broadband pair", xticks=[], yticks=[])
    figure.legend(loc="outside right center", markerscale=2)
    return figure
