import os
import signal
from pathlib import Path

import pytest
from exosift.cli import main
from hypothesis import settings

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("quick")

DATA = Path(os.environ.get("EXOSIFT_DATA", Path(__file__).parents[2] / "shared" / "data"))


# A shell starts background jobs with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not DATA.is_dir():
        pytest.skip(f"no real data in {DATA}")


@pytest.fixture(scope="session")
def data():
    """The folder of real observations, for tests marked `realdata`."""
    return DATA


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        code = stop.value.code
        return (1, printed + code) if isinstance(code, str) else (code or 0, printed)

    return run
