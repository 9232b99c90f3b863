"""The in-context model: codec, system embedding, prediction block and solve heads."""
