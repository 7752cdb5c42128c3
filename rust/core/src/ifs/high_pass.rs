//! Spectra divided by the star, less their first-order Savitzky-Golay fit.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use super::exposure::Exposure;
use crate::{Result, Workers};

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

/// For each pixel, the sums of 1, c, c², v and c·v over the values `v` in channels `c`.
struct Moments([[f64; SPAN]; 5]);

impl Moments {
    #[inline(always)]
    fn add(&mut self, sign: f64, channel: usize, values: &[f32; SPAN]) {
        let c = channel as f64;
        let [count, sum_c, sum_cc, sum_v, sum_cv] = &mut self.0;
        for i in 0..SPAN {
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
    ratios: &mut Vec<[f32; SPAN]>,
    mut planes: ArrayViewMut2<f32>,
) {
    let (Some(first), Some(last)) = (filter.windows.first(), filter.windows.last()) else {
        return;
    };
    let base = first.start;
    ratios.resize(last.end - base, [0.0; SPAN]);
    for (index, row) in (base..).zip(ratios.iter_mut()) {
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
                moments.add(sign, channel, &ratios[channel]);
            }
        }
        held = window;
        let [n, c, cc, v, cv] = &moments.0;
        for (i, (out, ratio)) in out.iter_mut().zip(&ratios[index]).enumerate() {
            let spread = n[i] * cc[i] - c[i] * c[i];
            let tilt = (n[i] * cv[i] - c[i] * v[i]) * (n[i] * index as f64 - c[i]);
            *out = (f64::from(*ratio) - (v[i] * spread + tilt) / (n[i] * spread)) as f32;
        }
    }
}
