"""Inference of column roles and types, and conversion to the review schema."""
