"""Gibbs sampling of topics, and `GibbsLDA`."""
