"""Tree growers, the fitted forest and their kernels."""
