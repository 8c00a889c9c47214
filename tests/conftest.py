import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public cohorts; tests that need it skip where it is not given."""
    folder = os.environ.get("NEUROPRCT_TEST_DATA")
    if not folder:
        pytest.skip("NEUROPRCT_TEST_DATA is not set")
    return Path(folder)
