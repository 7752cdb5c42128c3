"""Bringing times and ephemerides to one count of days."""

from typing import Any

import numpy as np

from exosift._arrays import Array, floats
from exosift._errors import InputError

MJD_ZERO = 2_400_000.5
_SHORT_JD_ZERO = 2_450_000.0
_SPITZER_MISSION = (2_452_876, 2_458_880)


def days(value: Any, name: str) -> Array:
    """An astropy `Time` as a Julian date in TDB; a quantity or bare numbers as days."""
    if hasattr(value, "jd1"):
        from astropy.utils import iers

        with iers.conf.set_temp("auto_download", False):
            value = value.tdb.jd
    return floats(value, name, unit="d")


def _zero_point(date: float) -> float | None:
    if 2.4e6 < date < 2.5e6:
        return 0.0
    return MJD_ZERO if 4e4 < date < 1e5 else None


def reconcile(time: Array, t0: float) -> tuple[Array, float]:
    """Both as Julian dates. If neither is a date, they are taken to share a zero point."""
    known = time[np.isfinite(time)]
    if not known.size:
        return time, t0
    typical = float(np.median(known[:: max(1, known.size // 100)]))
    time_zero, t0_zero = _zero_point(typical), _zero_point(t0)
    if time_zero is None and t0_zero is None:
        return time, t0
    if time_zero is None and _SPITZER_MISSION[0] < typical + _SHORT_JD_ZERO < _SPITZER_MISSION[1]:
        time_zero = _SHORT_JD_ZERO
    if time_zero is None or t0_zero is None:
        raise InputError(
            f"the times (near {typical:.10g}) and t0 ({t0:.10g}) do not count days from the same "
            "zero; give both as Julian dates or modified Julian dates"
        )
    return time + time_zero if time_zero else time, t0 + t0_zero
