import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def data_dir():
    """The folder of published data sets, which are not part of this repository."""
    folder = os.environ.get("DISTOPT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DISTOPT_DATA to the folder that holds the published data sets")
    return Path(folder)
