//! Spectra divided by the star, less their first-order Savitzky-Golay fit.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use super::exposure::Exposure;
use crate::{Result, Workers, require};

const SPAN: usize = 256;

/// Which part of the spectrum to filter, and how.
pub struct Filter<'a> {
    /// The channels in use, in order of wavelength.
    pub channels: &'a [usize],
    /// The index in `channels` of the first output.
    pub first: usize,
    /// For each output, the indices that its straight line is fitted to. Both ends never fall.
    pub windows: &'a [Range<usize>],
}

/// Writes `(time, output, pixel)` to `out`, given `(time, channel)` spectra of the star.
///
/// The line is fitted to the samples that are present, so a NaN stays one NaN.
pub fn high_pass(
    workers: &Workers,
    exposures: &[Exposure],
    stars: &[f32],
    filter: &Filter,
    mut out: ArrayViewMut3<f32>,
) -> Result<()> {
    let stars = stars.chunks_exact(filter.channels.len().max(1));
    let mut items = Vec::new();
    for ((exposure, star), planes) in exposures.iter().zip(stars).zip(out.outer_iter_mut()) {
        let spans = planes.into_axis_chunks_iter_mut(Axis(1), SPAN).enumerate();
        items.extend(spans.map(|(index, planes)| (exposure, star, index * SPAN, planes)));
    }
    workers.each_with(items.into_iter(), Vec::new, |ratios, (exposure, star, start, planes)| {
        dispatch!(Level::new(), simd => filter_span(simd, exposure, star, filter, start, ratios, planes));
    })
}

/// For each spectrum, the weights whose product with raw data equals its own with filtered data.
pub fn transposed(windows: &[Range<usize>], spectra: &[f64]) -> Result<Vec<f64>> {
    let count = windows.len();
    require(
        count > 0 && spectra.len().is_multiple_of(count) && windows.iter().all(|w| w.end <= count),
        "the spectra do not match the windows",
    )?;
    // The fit at one channel weights each channel `c` of its window by `level + slope · c`.
    let line = |(window, channel): (&Range<usize>, u32)| {
        let (size, middle) = (
            window.len() as f64,
            (window.start + window.end - 1) as f64 / 2.0,
        );
        let slope = (f64::from(channel) - middle) * 12.0 / (size * (size * size - 1.0)).max(1.0);
        [1.0 / size - slope * middle, slope]
    };
    let lines: Vec<[f64; 2]> = windows.iter().zip(0..).map(line).collect();
    let (mut weights, mut steps) = (spectra.to_vec(), vec![[0.0; 2]; count + 1]);
    for spectrum in weights.chunks_exact_mut(count) {
        steps.fill([0.0; 2]);
        for ((window, line), value) in windows.iter().zip(&lines).zip(&*spectrum) {
            for term in 0..2 {
                steps[window.start][term] += value * line[term];
                steps[window.end][term] -= value * line[term];
            }
        }
        let [mut level, mut slope] = [0.0; 2];
        for ((weight, step), channel) in spectrum.iter_mut().zip(&steps).zip(0_u32..) {
            (level, slope) = (level + step[0], slope + step[1]);
            *weight -= level + slope * f64::from(channel);
        }
    }
    Ok(weights)
}

/// For each pixel, the sums of 1, c, c², v and c·v over the values `v` in channels `c`.
struct Moments([[f64; SPAN]; 5]);

impl Moments {
    #[inline(always)]
    fn add(&mut self, sign: f64, channel: usize, values: &[f32]) {
        let c = channel as f64;
        let [count, sum_c, sum_cc, sum_v, sum_cv] = &mut self.0;
        for i in 0..values.len().min(SPAN) {
            let present = values[i].is_finite();
            let weight = if present { sign } else { 0.0 };
            let value = sign * f64::from(if present { values[i] } else { 0.0 });
            count[i] += weight;
            sum_c[i] += weight * c;
            sum_cc[i] += weight * c * c;
            sum_v[i] += value;
            sum_cv[i] += value * c;
        }
    }
}

#[simd]
fn filter_span<S: Simd>(
    simd: S,
    exposure: &Exposure,
    star: &[f32],
    filter: &Filter,
    start: usize,
    ratios: &mut Vec<f32>,
    mut planes: ArrayViewMut2<f32>,
) {
    let (Some(first), Some(last)) = (filter.windows.first(), filter.windows.last()) else {
        return;
    };
    let base = first.start;
    let width = planes.ncols().next_multiple_of(8);
    ratios.resize((last.end - base) * width, 0.0);
    for (index, row) in (base..).zip(ratios.chunks_exact_mut(width)) {
        exposure.read(
            simd,
            filter.channels[index],
            start..start + planes.ncols(),
            row,
        );
        let scale = if star[index] > 0.0 {
            star[index].recip()
        } else {
            f32::NAN
        };
        row.iter_mut().for_each(|value| *value *= scale);
    }
    let mut moments = Moments([[0.0; SPAN]; 5]);
    let mut held = 0..0;
    let outputs = filter
        .windows
        .iter()
        .zip(planes.outer_iter_mut().filter_map(|row| row.into_slice()));
    for (index, (window, out)) in (filter.first - base..).zip(outputs) {
        let window = window.start - base..window.end - base;
        for (sign, range) in [
            (1.0, held.end..window.end),
            (-1.0, held.start..window.start),
        ] {
            for channel in range {
                moments.add(sign, channel, &ratios[channel * width..][..width]);
            }
        }
        held = window;
        let [n, c, cc, v, cv] = &moments.0;
        let row = &ratios[index * width..][..width];
        for ((out, ratio), i) in out.iter_mut().zip(row).zip(0..SPAN) {
            let spread = n[i] * cc[i] - c[i] * c[i];
            let tilt = (n[i] * cv[i] - c[i] * v[i]) * (n[i] * index as f64 - c[i]);
            *out = (f64::from(*ratio) - (v[i] * spread + tilt) / (n[i] * spread)) as f32;
        }
    }
}
