"""IRAC photometry of one frame, the slow and obvious way."""

import numpy as np
from photutils.aperture import CircularAperture


def ring_background(frame, column, row):
    y, x = np.indices(frame.shape)
    distance = np.maximum(abs(x - column), abs(y - row))
    ring = frame[(distance >= 6) & (distance <= 12) & np.isfinite(frame)]
    return np.median(ring[abs(ring - np.median(ring)) <= 3 * ring.std(ddof=1)])


def box_centroid(frame, start, read_noise):
    y, x = np.indices(frame.shape)
    center = np.array(start, float)
    for _ in range(2):
        column, row = np.floor(center + 0.5)
        background = ring_background(frame, column, row)
        box = (abs(x - column) <= 3) & (abs(y - row) <= 3) & np.isfinite(frame)
        light = frame[box] - background
        center = np.array([x[box] @ light, y[box] @ light]) / light.sum()
    result = {"background": background, "noise_pixels": light.sum() ** 2 / np.sum(light**2)}
    for name, place, middle in zip("xy", (x[box], y[box]), center, strict=True):
        squares = (place - middle) ** 2
        result[name] = middle
        result[f"{name}_fwhm"] = np.sqrt(8 * np.log(2) * (squares @ light) / light.sum())
        result[f"{name}_error"] = np.sqrt(squares @ (abs(frame[box]) + read_noise**2)) / light.sum()
    return result


def sky_pixels(frame, center, annulus):
    y, x = np.indices(frame.shape)
    distance = np.hypot(x - center[0], y - center[1])
    kept = frame[(distance >= annulus[0]) & (distance <= annulus[1]) & np.isfinite(frame)]
    for _ in range(6):
        before = len(kept)
        kept = kept[abs(kept - np.median(kept)) <= 3 * kept.std(ddof=1)]
        if before - len(kept) <= 0.02 * before:
            break
    return kept


def aperture_sum(frame, center, radius):
    weights = CircularAperture(center, radius).to_mask(method="exact").to_image(frame.shape)
    return np.sum(weights[weights > 0] * frame[weights > 0])


def measure(frame, start, radius=2.25, annulus=(3, 7), read_noise=0.0):
    frame = np.asarray(frame, float)
    result = box_centroid(frame, start, read_noise)
    center, area = (result["x"], result["y"]), np.pi * radius**2
    sky = sky_pixels(frame, center, annulus)
    flux, scatter = aperture_sum(frame, center, radius) - area * sky.mean(), sky.std(ddof=1)
    variance = area * scatter**2 + max(flux, 0) + area**2 * scatter**2 / len(sky)
    result |= {"sky": sky.mean(), "sky_scatter": scatter, "sky_error": scatter / len(sky) ** 0.5}
    return result | {"flux": flux, "flux_error": np.sqrt(variance)}
