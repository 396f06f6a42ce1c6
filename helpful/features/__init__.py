"""Transformers from reviews to numeric features, one per module, and their shared aggregates."""
