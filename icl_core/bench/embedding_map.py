"""t-SNE (van der Maaten and Hinton, 2008), exact, for a few thousand points."""

import torch
from torch import Tensor

_PERPLEXITY = 30.0
_STEPS = 400
_EXAGGERATED_STEPS = 100


def _neighbour_odds(points: Tensor) -> Tensor:
    """Each point's Gaussian is narrowed, by bisection, until it covers about `_PERPLEXITY` neighbours."""
    distances = torch.cdist(points, points).square().fill_diagonal_(1e9)
    wanted = torch.tensor(min(_PERPLEXITY, len(points) / 3)).log()
    log_sharpness = torch.zeros(len(points), 1)
    for halving in range(16):
        odds = (-distances * log_sharpness.exp()).softmax(dim=1)
        entropy = torch.special.entr(odds).sum(dim=1, keepdim=True)
        log_sharpness += (entropy - wanted).sign() * 6 / 2**halving
    return (odds + odds.T) / (2 * len(points))


def tsne(points: Tensor) -> Tensor:
    """(count, dimensions) -> (count, 2), starting from the first two principal components."""
    odds = _neighbour_odds(points)
    places = torch.linalg.svd(points - points.mean(dim=0), full_matrices=False).U[:, :2] * 1e-2
    velocity = torch.zeros_like(places)
    for step in range(_STEPS):
        exaggeration = 12.0 if step < _EXAGGERATED_STEPS else 1.0
        kernel = torch.cdist(places, places).square_().add_(1).reciprocal_().fill_diagonal_(0)
        pull = (exaggeration * odds - kernel / kernel.sum()).mul_(kernel)
        velocity = 0.8 * velocity - len(points) / exaggeration * (
            pull.sum(dim=1, keepdim=True) * places - pull @ places
        )
        places = places + velocity
    centred: Tensor = places - places.mean(dim=0)
    return centred
