import multiprocessing
import os
import signal
import threading
import tracemalloc

import exosift
import numpy as np
import pytest
from exosift import ifs


def results(scene):
    obs = scene.observation
    correlation = ifs.cross_correlate(obs, scene.template)
    maps = [ifs.detect(obs, scene.template, method).map for method in ("matched", "stcm", "snr")]
    return [correlation, ifs.derotate(correlation, obs.angles), scene.lazy.exposures[1], *maps]


def test_any_number_of_threads_gives_the_same_bits(scene):
    usual, each = exosift.threads(), []
    try:
        for count in (1, 5):
            exosift.set_threads(count)
            each.append(results(scene))
    finally:
        exosift.set_threads(usual)
    np.testing.assert_equal(*each)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_the_same_answer(scene):
    expected, context = results(scene), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: np.testing.assert_equal(results(scene), expected))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_stops_a_long_kernel():
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    frame = np.random.default_rng(0).random((30_000, 40))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ifs.snr_map(frame, 0.5)


def test_memory_does_not_grow_with_the_exposures(small):
    peaks = []
    for repeats in (300, 900):
        scene = small(exposures=1, channels=100, size=61)
        cube = np.broadcast_to(scene.observation.cube, (repeats, 100, 61, 61))
        obs = ifs.Observation(cube, scene.lazy.wavelength, np.linspace(0, 40, repeats))
        tracemalloc.start()
        ifs.detect(obs, scene.template)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
