"""The paper's STCM search in SciPy and VIP: `python -m tests.reference.stcm_recipe CUBE MODEL`."""

import sys

import numpy as np
from exosift import ifs

from tests.reference import ifs as reference
from tests.reference import vip


def stcm(obs, template):
    tensor = reference.correlate(obs, template, np.linspace(-100, 100, 21), np.float32)
    turned = np.array(
        [vip.cube_derotate(frames, obs.angles, imlib="opencv") for frames in tensor.swapaxes(0, 1)]
    )
    return vip.stim_map(
        np.take_along_axis(turned, turned.mean(axis=1).argmax(axis=0)[None, None], 0)[0]
    )


if __name__ == "__main__":
    print(stcm(ifs.read(sys.argv[1]), ifs.Template.read(sys.argv[2])).max())
