from dataclasses import replace
from pathlib import Path

import pytest
from exosift import ifs


@pytest.fixture(scope="package")
def scene():
    """Empty, and small enough to train on in seconds."""
    return ifs.simulate(
        seed=1, exposures=4, channels=400, size=27, fwhm=3, wavelength_range=(2.1, 2.3)
    )


@pytest.fixture(scope="package")
def planet():
    """Its S/N in the scene is about 12."""
    return ifs.Companion(8, 100, 6e-3, 20)


@pytest.fixture(scope="package")
def other_scene(scene, planet):
    """Other optics and noise, and the planet."""
    return replace(scene, seed=2, companions=[planet])


@pytest.fixture(scope="package")
def stored():
    """A C3PO that was trained on `scene`, in version 1 of the file."""
    return Path(__file__).parents[2] / "fixtures" / "network_v1.npz"
