"""Corpora, pretraining and finetuning."""
