import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real reviews; tests that need it are skipped without it."""
    directory = os.environ.get("HELPFUL_TEST_DATA")
    if not directory:
        pytest.skip("HELPFUL_TEST_DATA is not set")
    return Path(directory)
