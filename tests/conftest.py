import os
import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public cohorts; tests that need it skip where it is not given."""
    folder = os.environ.get("NEUROPRCT_TEST_DATA")
    if not folder:
        pytest.skip("NEUROPRCT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell starts its background jobs with Ctrl-C ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
