//! The standardised trajectory intensity mean: each pixel's mean over time, in its own scatter.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use num_traits::Float;

use crate::{Result, Workers};

const COLUMNS: usize = 512;
/// Frames added for each load and store of the sums.
const FRAMES: usize = 4;
/// Samples in an item of work: less than this is quicker than waking a thread.
const ITEM: usize = 1 << 19;

/// Reduces a `(time, pixel)` array to three planes in `out`: mean over standard deviation, mean,
/// and the count of finite values. The ratio is NaN where the values do not vary.
pub fn stim<T: Float + Send + Sync>(workers: &Workers, cube: &[T], out: &mut [T]) -> Result<()> {
    let pixels = out.len() / 3;
    let span = (ITEM * pixels / cube.len().max(1) + 1).next_multiple_of(COLUMNS);
    let (ratio, rest) = out.split_at_mut(pixels);
    let (mean, count) = rest.split_at_mut(pixels);
    let items = ratio
        .chunks_mut(span)
        .zip(mean.chunks_mut(span))
        .zip(count.chunks_mut(span));
    workers.each(items.enumerate(), |(index, ((ratio, mean), count))| {
        let chunks = ratio.chunks_mut(COLUMNS).zip(mean.chunks_mut(COLUMNS)).zip(count.chunks_mut(COLUMNS));
        for (start, ((ratio, mean), count)) in (index * span..).step_by(COLUMNS).zip(chunks) {
            dispatch!(Level::new(), simd => reduce(simd, cube, pixels, start, [ratio, mean, count]));
        }
    })
}

#[simd]
fn reduce<S: Simd, T: Float>(_: S, cube: &[T], pixels: usize, start: usize, out: [&mut [T]; 3]) {
    let [ratio, mean, counts] = out;
    let width = ratio.len().min(COLUMNS);
    let absent = [T::nan(); COLUMNS];
    // Sums are taken about each pixel's first value, so that a large mean costs no precision.
    let mut origin = absent;
    let [mut count, mut sum, mut squares] = [[T::zero(); COLUMNS]; 3];
    for group in cube.chunks(FRAMES * pixels) {
        let frames: [&[T]; FRAMES] = std::array::from_fn(|frame| {
            &group
                .get(frame * pixels + start..)
                .filter(|rest| !rest.is_empty())
                .unwrap_or(&absent)[..width]
        });
        for i in 0..width {
            let (mut first, mut n, mut total, mut total_square) =
                (origin[i], count[i], sum[i], squares[i]);
            for frame in frames {
                let value = frame[i];
                let present = value.abs() < T::infinity();
                first = if n == T::zero() { value } else { first };
                let offset = if present { value - first } else { T::zero() };
                n = n + if present { T::one() } else { T::zero() };
                total = total + offset;
                total_square = total_square + offset * offset;
            }
            (origin[i], count[i], sum[i], squares[i]) = (first, n, total, total_square);
        }
    }
    for i in 0..width {
        let offset = sum[i] / count[i];
        let variance = squares[i] / count[i] - offset * offset;
        mean[i] = origin[i] + offset;
        ratio[i] = if variance > T::zero() {
            mean[i] / variance.sqrt()
        } else {
            T::nan()
        };
        counts[i] = count[i];
    }
}
