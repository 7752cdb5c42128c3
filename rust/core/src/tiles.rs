//! Small matrix products on tiles of 32 pixels, which stay in the first-level cache.
//!
//! A general matrix library would first copy the cube into its own layout, and that copy costs as
//! much as the whole product does here.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::memory::prefetch;

/// Pixels in a tile.
pub const WIDTH: usize = 32;

/// One channel of a tile.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [f32; WIDTH]);

impl Row {
    pub const ZERO: Self = Self([0.0; WIDTH]);

    /// The row of `value(lane)`. Arithmetic without branches in `value` vectorises.
    #[inline(always)]
    pub fn from_fn(value: impl Fn(usize) -> f32) -> Self {
        let mut row = Self::ZERO;
        for lane in 0..WIDTH {
            row.0[lane] = value(lane);
        }
        row
    }

    /// Sixteen lanes as a vector; `half` is 0 or 1.
    #[inline(always)]
    pub fn half<S: Simd>(&self, simd: S, half: usize) -> f32x16<S> {
        f32x16::from_slice(simd, &self.0[16 * half..][..16])
    }

    #[inline(always)]
    pub fn set_half<S: Simd>(&mut self, half: usize, values: f32x16<S>) {
        values.store_slice(&mut self.0[16 * half..][..16]);
    }
}

impl std::ops::Index<usize> for Row {
    type Output = f32;

    #[inline(always)]
    fn index(&self, lane: usize) -> &f32 {
        &self.0[lane]
    }
}

/// `sums[k] += Σ weights[c · sums.len() + k] · rows[c]`.
#[inline(always)]
pub fn accumulate<S: Simd>(simd: S, weights: &[f32], rows: &[Row], sums: &mut [Row]) {
    accumulate_while_fetching(simd, weights, rows, sums, &[]);
}

/// As [`accumulate`], and meanwhile fetches `later` at an even pace, so that the arithmetic and the
/// wait for memory overlap.
#[simd]
pub fn accumulate_while_fetching<S: Simd>(
    simd: S,
    weights: &[f32],
    rows: &[Row],
    sums: &mut [Row],
    later: &[u8],
) {
    let count = sums.len();
    let steps = count.div_ceil(6) * WIDTH / (2 * S::f32s::LEN) * rows.len();
    let (paced, rest) = later.split_at(later.len().min(64 * steps));
    prefetch(rest.as_ptr(), rest.len());
    let mut fetch = match paced.len() {
        0 => (rows.as_ptr().cast(), 0),
        length => (paced.as_ptr(), length.div_ceil(steps)),
    };
    let mut first = 0;
    // Twelve accumulators, two values and a weight fill the sixteen registers of AVX2.
    for groups_left in (1..=count.div_ceil(6)).rev() {
        let size = (count - first).div_ceil(groups_left);
        let group = &mut sums[first..first + size];
        match size {
            1 => accumulate_group::<S, 1>(simd, weights, (first, count), rows, group, &mut fetch),
            2 => accumulate_group::<S, 2>(simd, weights, (first, count), rows, group, &mut fetch),
            3 => accumulate_group::<S, 3>(simd, weights, (first, count), rows, group, &mut fetch),
            4 => accumulate_group::<S, 4>(simd, weights, (first, count), rows, group, &mut fetch),
            5 => accumulate_group::<S, 5>(simd, weights, (first, count), rows, group, &mut fetch),
            _ => accumulate_group::<S, 6>(simd, weights, (first, count), rows, group, &mut fetch),
        }
        first += size;
    }
}

#[inline(always)]
fn accumulate_group<S: Simd, const N: usize>(
    simd: S,
    weights: &[f32],
    (first, stride): (usize, usize),
    rows: &[Row],
    sums: &mut [Row],
    (address, pace): &mut (*const u8, usize),
) {
    let lanes = S::f32s::LEN;
    for start in (0..WIDTH).step_by(2 * lanes) {
        let load = |row: &Row, half: usize| {
            S::f32s::from_slice(simd, &row.0[start + half * lanes..][..lanes])
        };
        let mut totals = [[S::f32s::splat(simd, 0.0); 2]; N];
        for k in 0..N {
            totals[k] = [load(&sums[k], 0), load(&sums[k], 1)];
        }
        for (row, weights) in rows.iter().zip(weights.chunks_exact(stride)) {
            prefetch(*address, 1);
            *address = address.wrapping_add(*pace);
            let (low, high) = (load(row, 0), load(row, 1));
            for (total, &weight) in totals.iter_mut().zip(&weights[first..][..N]) {
                *total = [
                    low.mul_add(weight, total[0]),
                    high.mul_add(weight, total[1]),
                ];
            }
        }
        for (sum, total) in sums.iter_mut().zip(totals) {
            total[0].store_slice(&mut sum.0[start..][..lanes]);
            total[1].store_slice(&mut sum.0[start + lanes..][..lanes]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};

    #[test]
    fn every_group_size_matches_the_plain_product_on_every_level() {
        let rows: Vec<Row> = (0..7)
            .map(|c| Row::from_fn(|lane| (c * 3 + lane % 5) as f32))
            .collect();
        for level in [Level::baseline(), Level::new()] {
            for count in 1..20 {
                let weights: Vec<f32> = (0..7 * count).map(|i| (i % 11) as f32 - 4.0).collect();
                let mut sums = vec![Row([1.0; WIDTH]); count];
                dispatch!(level, simd => accumulate(simd, &weights, &rows, &mut sums));
                for (k, sum) in sums.iter().enumerate() {
                    let plain = Row::from_fn(|lane| {
                        (0..7).fold(1.0, |s, c| s + weights[c * count + k] * rows[c][lane])
                    });
                    assert_eq!(sum.0, plain.0);
                }
            }
        }
    }
}
