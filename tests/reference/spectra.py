"""The real spectra of the reference scene."""

from functools import cache

import numpy as np
from exosift import ifs

from tests.conftest import DATA

NAMES = {"planet": "vhs1256b", "template": "btsettl2000", "star": "vega", "telluric": "telluric"}


@cache
def real_spectra():
    """As keywords of `ifs.simulate`."""
    with np.load(DATA / "ifs" / "spectra.npz") as file:
        return {
            role: ifs.Template(file["wavelength"], file[name], name=name)
            for role, name in NAMES.items()
        }
