import os
from pathlib import Path

import pytest
from hypothesis import settings

import openff_ani

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("OPENFF_ML_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set OPENFF_ML_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def ani8():
    return openff_ani.load("ani8")
