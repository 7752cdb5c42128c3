"""Slow, obvious versions of the cube kernels, in NumPy and SciPy."""

import numpy as np
from photutils.aperture import CircularAperture
from scipy import ndimage, signal, sparse
from scipy.interpolate import BSpline


def gaussian_spots(shape, spots, fwhm):
    """An analytic image of `(x, y, height)` spots."""
    y, x = np.indices(shape)
    return sum(h * 0.5 ** (4 * ((x - a) ** 2 + (y - b) ** 2) / fwhm**2) for a, b, h in spots)


def turned(spots, angle, center):
    middle = complex(*center)
    places = [
        middle + (complex(x, y) - middle) * np.exp(1j * np.radians(angle)) for x, y, _ in spots
    ]
    return [(place.real, place.imag, spot[2]) for place, spot in zip(places, spots, strict=True)]


def segments(obs):
    """Slices of the channels in use, one for each unbroken stretch."""
    breaks = np.flatnonzero(np.diff(obs.channels.astype(int)) > 1) + 1
    edges = [0, *breaks, len(obs.channels)]
    return [slice(edges[i], edges[i + 1]) for i in range(len(edges) - 1)]


def high_pass(obs, spectra):
    parts = [spectra[part] for part in segments(obs)]
    return np.concatenate([part - signal.savgol_filter(part, 101, 1, axis=0) for part in parts])


def star_aperture(obs):
    return CircularAperture(obs.center, obs.fwhm).to_mask(method="exact").to_image(obs.shape[2:])


def template_spectra(obs, template, velocities):
    """`(channel, velocity)`, with unit sum at rest."""
    spectra = template.sample(
        obs.used_wavelength, obs.resolving_power[obs.channels], [0, *velocities]
    )
    return spectra[1:].T / spectra[0].sum()


def bridged(obs, ratios):
    for part in segments(obs):
        for spectrum in ratios[part].T:
            known = np.flatnonzero(np.isfinite(spectrum))
            if 0 < len(known) < len(spectrum):
                spectrum[:] = np.interp(np.arange(len(spectrum)), known, spectrum[known])
    return ratios


def correlate(obs, template, velocities, dtype=np.float64):
    """The paper's recipe, step by step."""
    model = high_pass(obs, template_spectra(obs, template, velocities)).astype(dtype)
    weights, result = star_aperture(obs).ravel(), []
    for index in range(obs.shape[0]):
        spectra = obs.exposures[index][obs.channels].reshape(len(model), -1).astype(dtype)
        star = spectra[:, weights > 0] @ weights[weights > 0].astype(dtype)
        ratios = spectra / (star / (np.nanmean(star) * len(star)))[:, None]
        if np.isnan(ratios).any():
            empty = np.isnan(ratios).all(axis=0)
            filtered = high_pass(obs, np.where(empty, 0, bridged(obs, ratios)))
            result.append(np.where(empty, np.nan, model.T @ filtered))
        else:
            result.append(model.T @ high_pass(obs, ratios))
    return np.reshape(result, (obs.shape[0], -1, *obs.shape[2:]))


def correlate_folded(cube, weights, aperture):
    """NumPy's fastest way: one product an exposure, with `(velocity, channel)` weights."""
    spectra = cube.reshape(*cube.shape[:2], -1)
    inside, native = np.flatnonzero(aperture), cube.dtype.newbyteorder("=")
    star = spectra[:, :, inside] @ aperture.ravel()[inside].astype(native)
    return (weights.astype(native) * (star.sum(axis=1, keepdims=True) / star)[:, None]) @ spectra


def continuum_basis(wavelength, spans):
    position = np.log(wavelength / wavelength[0]) / np.log(wavelength[-1] / wavelength[0]) * spans
    return BSpline.design_matrix(position, np.arange(-3.0, spans + 4), 3).toarray()


def onto_sky(shape, angle, center):
    """The sparse matrix that shares each turned pixel among its four neighbours."""
    y, x = np.indices(shape).reshape(2, -1)
    place = complex(*center) + (x + 1j * y - complex(*center)) * np.exp(1j * np.radians(angle))
    columns = np.floor(place.real).astype(int) + np.array([[0], [1], [0], [1]])
    rows = np.floor(place.imag).astype(int) + np.array([[0], [0], [1], [1]])
    shares = (1 - abs(place.real - columns)) * (1 - abs(place.imag - rows))
    on = (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
    indices = (rows * shape[1] + columns)[on], np.broadcast_to(np.arange(x.size), on.shape)[on]
    return sparse.csr_array((shares[on].astype(np.float32), indices), (x.size, x.size))


def median_of_five(values):
    a, b, c, d, e = (np.roll(values, shift, axis=0) for shift in range(-2, 3))
    second = np.maximum(np.minimum(a, b), np.minimum(c, d))
    third = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.maximum(np.minimum(second, third), np.minimum(np.maximum(second, third), e))


def starlight_fit(obs, index, spans=11, band=112):
    """One exposure's star, and its `(channel, pixel)` model, residuals and weights (0 if bad)."""
    count = len(obs.channels)
    splines, ramp = continuum_basis(obs.used_wavelength, spans), np.linspace(-1, 1, count)
    starts = np.arange(0, count - band + 1, band)
    lengths = np.diff(starts, append=count)
    aperture = star_aperture(obs).ravel().astype(np.float32)

    def band_means(values):
        return np.repeat(
            np.add.reduceat(values, starts) / lengths[:, None].astype(np.float32), lengths, axis=0
        )

    data = obs.exposures[index][obs.channels].reshape(count, -1).astype(np.float32, copy=False)
    core = data[:, aperture > 0]
    rough = np.median(core / np.median(core, axis=0), axis=1, keepdims=True)
    expected = median_of_five(core / rough) * rough
    star = (
        np.where(abs(core - expected) > 6 * np.sqrt(abs(expected) + 25), expected, core)
        @ aperture[aperture > 0]
    )
    expected = median_of_five(data / star[:, None]) * star[:, None]
    deviation = abs(data - expected)
    clean = np.where(deviation > 8 * band_means(deviation), expected, data)
    slope, bend = np.gradient(star), np.diff(np.pad(star, 1, mode="edge"), 2)
    design = np.column_stack(
        [splines * star[:, None], slope, slope * ramp, bend, bend * ramp, np.ones(count)]
    )
    root = 1 / np.sqrt(star + 0.3 * np.median(star))[:, None]
    model = design.astype(np.float32) @ (
        (np.linalg.pinv(design * root) * root.T).astype(np.float32) @ clean
    )
    residual = data - model
    weight = 1 / band_means((clean - model) ** 2)
    weight /= np.minimum(residual**2 * weight, 25).mean(axis=1, keepdims=True)
    weight[residual**2 * weight > 25] = 0
    return star[:, None], model, residual, weight


def repaired(obs, index, spans=11):
    _, model, residual, weight = starlight_fit(obs, index, spans)
    cube = np.array(obs.exposures[index], np.float32)
    cube[obs.channels] = np.where(weight > 0, model + residual, model).reshape(-1, *obs.shape[2:])
    return cube


def matched_scores(obs, template, velocities, spans=11):
    """The matched filter's `(velocity, y, x)` formal S/N, with a Gaussian PSF."""
    wavelength, shape = obs.used_wavelength, obs.shape[2:]
    stack, information = np.zeros((2, len(wavelength), shape[0] * shape[1]), np.float32)
    image = 0
    for index, angle in enumerate(obs.angles):
        star, model, residual, weight = starlight_fit(obs, index, spans)
        turn = onto_sky(shape, angle, obs.center)
        weight *= star
        stack += (turn @ (residual * weight).T).T
        information += (turn @ (weight * star).T).T
        image = image + (turn @ (model[::50] / star[::50]).T).T
    image = np.repeat(image, 50, axis=0)[: len(wavelength)]
    ghost = information * image
    stack -= ghost * (np.sum(image * stack, axis=1) / np.sum(image * ghost, axis=1))[:, None]
    star_model = wavelength**-5 / np.expm1(14388 / (wavelength * 8000))
    if obs.star_model is not None:
        star_model = template_spectra(obs, obs.star_model, [0])[:, 0]
    root = np.sqrt(np.median(information, axis=1))[:, None]
    whitened = template_spectra(obs, template, velocities) / star_model[:, None] * root
    smooth = continuum_basis(wavelength, spans) * root
    filters = ((whitened - smooth @ np.linalg.lstsq(smooth, whitened)[0]) / root).astype(np.float32)
    sigma = np.array([0, 1, 1]) * obs.fwhm / 2.355
    sums = ndimage.gaussian_filter((filters.T @ stack).reshape(-1, *shape), sigma, mode="constant")
    variance = ndimage.gaussian_filter(
        (filters.T**2 @ information).reshape(-1, *shape), sigma / 2**0.5, mode="constant"
    )
    return sums / np.sqrt(variance / (4 * np.pi * sigma[1] ** 2) + 1e-30)
