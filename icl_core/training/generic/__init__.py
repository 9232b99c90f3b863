"""Pretraining on generic synthetic systems."""
