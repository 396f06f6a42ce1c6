"""Model archives, serialization, migrations and checkpoints. No module here imports a model."""
