"""Guards, previews and the choice of stop."""
