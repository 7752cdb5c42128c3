from functools import partial

import pytest
from exosift import ifs


@pytest.fixture(scope="session")
def small():
    """`simulate` for a K-band scene that takes a tenth of a second."""
    return partial(
        ifs.simulate,
        exposures=6,
        channels=600,
        size=37,
        fwhm=3.6,
        wavelength_range=(2.0, 2.4),
        photons=1e6,
    )


@pytest.fixture(scope="session")
def planet():
    return ifs.Companion(10.3, 70, 6e-3, 25)


@pytest.fixture(scope="session")
def scene(small, planet):
    return small([planet], seed=11)
