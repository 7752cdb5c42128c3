import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from exosift import InputError, ifs

from tests.reference.networks import random_network


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def rewritten(stored, path, header=(), **arrays):
    with np.load(stored) as file:
        contents = dict(file)
    contents["header"] = json.dumps(json.loads(contents["header"].item()) | dict(header))
    np.savez(path, **contents | arrays)
    return path


def test_version_1_still_gives_the_same_scores(stored):
    network = ifs.Network.load(stored)
    assert (network.layout.architecture, network.layout.shape) == ("c3po", (1, 7, 7, 3))
    y, x = np.indices((7, 7)) - 3
    spot = np.exp(-(x**2 + y**2) / 6)[None, :, :, None] * [4, 8, 4]
    odds = network.log_odds(spot.astype(np.float32), np.ones((7, 7), bool))
    np.testing.assert_allclose(odds[3, [3, 0]], [3.5935, -13.2927], atol=1e-3)


@pytest.mark.parametrize(("architecture", "bins"), [("c3po", 1), ("clando", 5)])
def test_a_network_survives_its_file(tmp_path, architecture, bins):
    network = random_network(architecture, bins, 2, 3.3)
    network.training["seed"] = 7
    network.save(tmp_path / "net.keras")
    loaded = ifs.Network.load(tmp_path / "net.keras")
    assert [path.name for path in tmp_path.iterdir()] == ["net.keras"]
    assert (loaded.layout.settings(), loaded.training) == (network.layout.settings(), {"seed": 7})
    for ours, theirs in zip(network.weights, loaded.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_nothing_is_ever_unpickled(stored, tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(trap))
    # This is both a pickle and a valid archive.
    (tmp_path / "prefixed.npz").write_bytes(pickle.dumps(trap) + stored.read_bytes())
    rewritten(stored, tmp_path / "weight.npz", arr_0=np.array([trap]))
    np.savez(tmp_path / "header.npz", header=np.array(trap))
    for name in ("bare", "prefixed", "weight", "header"):
        with pytest.raises(InputError, match=f"{name}.npz is not an exosift network"):
            ifs.Network.load(tmp_path / f"{name}.npz")
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"format_version": 2}, {}, "format version 2"),
        ({"format": "exosift corrector"}, {}, "not an exosift network"),
        ({"settings": {"architecture": "c3po"}}, {}, "not an exosift network"),
        ({}, {"arr_1": np.zeros(3)}, "do not fit"),
        ({}, {"arr_1": np.full(50, np.nan)}, "a weight"),
    ],
)
def test_a_wrong_file_is_refused_by_name(stored, tmp_path, header, arrays, message):
    with pytest.raises(InputError, match=f"wrong.npz.*{message}"):
        ifs.Network.load(rewritten(stored, tmp_path / "wrong.npz", header, **arrays))


def test_a_damaged_file_is_refused_or_reads_the_same(stored, tmp_path):
    whole, path, refused = stored.read_bytes(), tmp_path / "damaged.npz", 0
    random, weights = np.random.default_rng(0), ifs.Network.load(stored).weights
    # The archive's directory is at its end.
    for place in [*random.integers(len(whole), size=20), *random.integers(-700, 0, size=60)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for contents in (flipped, whole[:place]):
            path.write_bytes(contents)
            try:
                loaded = ifs.Network.load(path)
            except InputError:
                refused += 1
            else:
                assert all(map(np.array_equal, loaded.weights, weights))
    assert refused > 100


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz: No such file"):
        ifs.Network.load(tmp_path / "absent.npz")
