"""Classical control: physics fit, frequency response, PI design, refinement, metrics."""
