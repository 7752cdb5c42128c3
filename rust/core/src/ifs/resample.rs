//! Spectra on other grids.

use fearless_simd::{Level, dispatch};
use num_traits::{AsPrimitive, Float};

use crate::{Result, Workers, require};

const SAMPLES_PER_ITEM: usize = 1 << 17;

/// Fills `out` with the rows of `values`, each `width` long, at fractional `places`.
///
/// The curve is the cubic through the four nearest rows. Past an end it holds the last row.
pub fn cubic<T>(
    workers: &Workers,
    values: &[T],
    width: usize,
    places: &[f64],
    out: &mut [T],
) -> Result<()>
where
    T: Float + Send + Sync + 'static,
    f64: AsPrimitive<T>,
{
    require(
        width > 0 && values.len() / width >= 4 && out.len() == places.len() * width,
        "resampling needs four samples, and a row for each place",
    )?;
    let batch = SAMPLES_PER_ITEM.div_ceil(width);
    let items = places.chunks(batch).zip(out.chunks_mut(batch * width));
    workers.each(items, |(places, out)| {
        // A constant width spares one spectrum the cost of starting a loop for each sample.
        dispatch!(Level::new(), _simd => match width {
            1 => interpolate(values, 1, places, out),
            _ => interpolate(values, width, places, out),
        });
    })
}

#[inline(always)]
fn interpolate<T>(values: &[T], width: usize, places: &[f64], out: &mut [T])
where
    T: Float + 'static,
    f64: AsPrimitive<T>,
{
    const SIXTH: f64 = 1.0 / 6.0;
    let last = (values.len() / width - 1) as f64;
    for (place, out) in places.iter().zip(out.chunks_exact_mut(width)) {
        let place = place.max(0.0).min(last);
        let first = (place.floor() - 1.0).max(0.0).min(last - 3.0);
        let a = place - first;
        let (b, c, d) = (a - 1.0, a - 2.0, a - 3.0);
        let weights = [
            -SIXTH * b * c * d,
            0.5 * a * c * d,
            -0.5 * a * b * d,
            SIXTH * a * b * c,
        ];
        let taps = &values[first as u32 as usize * width..][..4 * width];
        for (i, out) in out.iter_mut().enumerate() {
            let term = |tap: usize| weights[tap].as_() * taps[tap * width + i];
            *out = (term(0) + term(1)) + (term(2) + term(3));
        }
    }
}

/// `values` convolved with a symmetric `kernel` of odd length. Past an end they hold the last value.
pub fn smooth(values: &[f64], kernel: &[f64]) -> Result<Vec<f64>> {
    const RUN: usize = 32;
    require(
        !values.is_empty() && kernel.len() % 2 == 1,
        "the kernel must have a middle",
    )?;
    let mut padded = vec![values[0]; kernel.len() / 2];
    padded.extend(values);
    padded.resize(values.len() + kernel.len() + RUN, values[values.len() - 1]);
    let mut runs = vec![[0.0; RUN]; values.len().div_ceil(RUN)];
    dispatch!(Level::new(), _simd => for (index, run) in runs.iter_mut().enumerate() {
        let mut sums = [0.0; RUN];
        for (window, weight) in padded[index * RUN..].windows(RUN).zip(kernel) {
            for lane in 0..RUN {
                sums[lane] += weight * window[lane];
            }
        }
        *run = sums;
    });
    let mut smoothed = runs.into_flattened();
    smoothed.truncate(values.len());
    Ok(smoothed)
}

/// The mean, between each two `edges`, of the straight lines that join `flux` at the rising `knots`.
///
/// Past an end the spectrum holds its last value.
pub fn means(knots: &[f64], flux: &[f64], edges: &[f64]) -> Result<Vec<f64>> {
    require(
        !knots.is_empty() && knots.len() == flux.len() && !edges.is_empty() && edges.is_sorted(),
        "the wavelengths must rise",
    )?;
    // `next` is the first knot above `at`.
    let value = |next: usize, at: f64| {
        let (low, high) = (next.saturating_sub(1), next.min(knots.len() - 1));
        let share = (at - knots[low]) / (knots[high] - knots[low]);
        flux[low] + if low == high { 0.0 } else { share } * (flux[high] - flux[low])
    };
    let mut next = knots.partition_point(|&knot| knot <= edges[0]);
    let (mut at, mut height) = (edges[0], value(next, edges[0]));
    let mean = |pair: &[f64]| {
        let mut area = 0.0;
        while next < knots.len() && knots[next] <= pair[1] {
            area += (knots[next] - at) * (height + flux[next]);
            (at, height, next) = (knots[next], flux[next], next + 1);
        }
        let last = value(next, pair[1]);
        area += (pair[1] - at) * (height + last);
        (at, height) = (pair[1], last);
        area / (2.0 * (pair[1] - pair[0]))
    };
    Ok(edges.windows(2).map(mean).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubic_is_reproduced_and_held_past_its_ends() {
        let curve = |x: f64| x * x * x - 4.0 * x + 1.0;
        let places = [-3.0, 0.25, 2.5, 5.9, 8.0];
        for width in [1, 3] {
            let values: Vec<f64> = (0..7 * width).map(|i| curve((i / width) as f64)).collect();
            let mut out = vec![0.0; places.len() * width];
            cubic(&Workers::default(), &values, width, &places, &mut out).unwrap();
            for (i, found) in out.iter().enumerate() {
                assert!((found - curve(places[i / width].clamp(0.0, 6.0))).abs() < 1e-11);
            }
        }
    }

    #[test]
    fn means_are_the_areas_under_a_tent() {
        let edges = [-1.0, 0.5, 1.5, 2.25, 2.75, 5.0];
        let found = means(&[1.0, 2.0, 3.0], &[4.0, 6.0, 0.0], &edges).unwrap();
        assert_eq!(found, [4.0, 4.25, 4.0625 / 0.75, 3.0, 0.1875 / 2.25]);
    }
}
