//! The star's spectrum, summed over an aperture whose bad samples are filled in.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::exposure::Exposure;
use crate::aperture::Circle;
use crate::median::Median;
use crate::{Result, Workers};

/// Channels on each side that predict a sample.
const REACH: usize = 4;
/// Channels that measure a pixel's overall brightness.
const PROBES: usize = 31;
/// The brightest pixels, which vote on the level and the noise of each channel.
const VOTERS: usize = 31;

/// The `(y, x, weight)` of each pixel in an aperture.
pub type Aperture = Vec<(usize, usize, f32)>;

/// The part of a circle that lies on an image of `(height, width)`.
pub fn aperture(x: f64, y: f64, radius: f64, shape: (usize, usize)) -> Aperture {
    let mut circle = Circle::new(radius);
    dispatch!(Level::new(), simd => circle.place(simd, x, y));
    let inside = |index: isize, size: usize| usize::try_from(index).ok().filter(|&i| i < size);
    circle
        .pixels()
        .filter_map(|(x, y, weight)| {
            Some((inside(y, shape.0)?, inside(x, shape.1)?, weight as f32))
        })
        .collect()
}

/// The sum over `aperture` in each of `channels`, or NaN where no pixel has a value.
///
/// A sample that is missing, or over `clip` sigmas from what its neighbours in wavelength and the
/// other pixels predict, is replaced by that prediction. So one bad pixel puts no line into the
/// spectrum that every spaxel is compared with.
#[simd]
pub(super) fn spectrum<S: Simd>(
    simd: S,
    exposure: &Exposure,
    channels: &[usize],
    aperture: &Aperture,
    clip: f32,
) -> Vec<f32> {
    let (count, pixels) = (channels.len(), aperture.len());
    if count == 0 || pixels == 0 {
        return vec![f32::NAN; count];
    }
    let mut samples = vec![0.0; pixels * count];
    let width = exposure.shape[2];
    let runs: Vec<_> = aperture
        .chunk_by(|a, b| (a.0, a.1 + 1) == (b.0, b.1))
        .flat_map(|run| run.chunks(16))
        .collect();
    for (index, &channel) in channels.iter().enumerate() {
        let mut pixel = 0;
        for run in &runs {
            let (y, x, _) = run[0];
            if let Some(&later) = channels.get(index + 8) {
                exposure.prefetch(later, y * width + x..y * width + x + run.len());
            }
            for value in &exposure.sixteen(simd, channel, y, x).as_slice()[..run.len()] {
                samples[pixel * count + index] = if value.is_finite() { *value } else { f32::NAN };
                pixel += 1;
            }
        }
    }
    let probes: Vec<f32> = (0..PROBES)
        .flat_map(|probe| {
            samples[(2 * probe + 1) * count / (2 * PROBES)..]
                .iter()
                .step_by(count)
        })
        .copied()
        .collect();
    let mut brightness = vec![0.0; pixels];
    Median::new(PROBES).across(simd, &probes, pixels, &mut brightness);

    let mut voters: Vec<usize> = (0..pixels).collect();
    voters.sort_by(|&a, &b| brightness[b].max(0.0).total_cmp(&brightness[a].max(0.0)));
    voters.truncate(VOTERS);
    let mut over_pixels = Median::new(voters.len());
    let mut scratch = vec![0.0; voters.len() * count];
    macro_rules! median_over_pixels {
        (|$pixel:ident, $i:ident| $value:expr) => {{
            for (&$pixel, row) in voters.iter().zip(scratch.chunks_exact_mut(count)) {
                for ($i, slot) in ($pixel * count..).zip(row) {
                    *slot = $value;
                }
            }
            let mut medians = vec![0.0; count];
            over_pixels.across(simd, &scratch, count, &mut medians);
            medians
        }};
    }
    let rough = median_over_pixels!(|pixel, i| samples[i] / brightness[pixel]);

    let mut predicted = vec![0.0; pixels * count];
    let mut ratios = vec![f32::NAN; count + 2 * REACH];
    let mut over_channels = Median::new(2 * REACH + 1);
    for (pixel, row) in predicted.chunks_exact_mut(count).enumerate() {
        let own = samples[pixel * count..].iter().zip(&rough);
        for (ratio, (sample, rough)) in ratios[REACH..].iter_mut().zip(own) {
            *ratio = sample / rough;
        }
        over_channels.across(simd, &ratios, 1, row);
        for share in row {
            *share = if share.is_nan() {
                brightness[pixel]
            } else {
                *share
            };
        }
    }
    let level = median_over_pixels!(|pixel, i| samples[i] / predicted[i]);
    for row in predicted.chunks_exact_mut(count) {
        row.iter_mut()
            .zip(&level)
            .for_each(|(share, level)| *share *= level);
    }
    let noise: Vec<f32> = brightness.iter().map(|value| value.abs().sqrt()).collect();
    let scatter = median_over_pixels!(|pixel, i| (samples[i] - predicted[i]).abs() / noise[pixel]);

    let mut sums: Vec<f32> = rough.iter().map(|value| 0.0 * value).collect();
    for (pixel, &(_, _, weight)) in aperture.iter().enumerate() {
        let own = samples[pixel * count..]
            .iter()
            .zip(&predicted[pixel * count..]);
        for ((sum, scatter), (&sample, &predicted)) in sums.iter_mut().zip(&scatter).zip(own) {
            let wild = (sample - predicted).abs() > clip * 1.4826 * scatter * noise[pixel];
            let value = if wild || sample.is_nan() {
                predicted
            } else {
                sample
            };
            *sum += if value.is_finite() {
                weight * value
            } else {
                0.0
            };
        }
    }
    sums
}

/// [`spectrum`] of each exposure, one after another.
pub fn spectra(
    workers: &Workers,
    exposures: &[Exposure],
    channels: &[usize],
    aperture: &Aperture,
    clip: f32,
) -> Result<Vec<f32>> {
    let each = workers.map(exposures.iter(), |exposure| {
        dispatch!(Level::new(), simd => spectrum(simd, exposure, channels, aperture, clip))
    })?;
    Ok(each.concat())
}
