"""VIP's functions, without the warnings that would fail a test."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from vip_hci import metrics, preproc, psfsub, var


def quiet(function):
    def call(*arguments, **keywords):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*arguments, **keywords)

    return call


compute_binary_map = quiet(metrics.compute_binary_map)
cube_derotate = quiet(preproc.cube_derotate)
cube_shift = quiet(preproc.cube_shift)
fit_2dgaussian = quiet(var.fit_2dgaussian)
inverse_stim_map = quiet(metrics.inverse_stim_map)
median_sub = quiet(psfsub.median_sub)
normalized_stim_map = quiet(metrics.normalized_stim_map)
pca = quiet(psfsub.pca)
snrmap = quiet(metrics.snrmap)
stim_map = quiet(metrics.stim_map)
