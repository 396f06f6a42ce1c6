"""The estimators, and the files that hold them."""
