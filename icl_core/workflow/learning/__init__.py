"""Doing better from further runs: examples, finetuning and refinement."""
