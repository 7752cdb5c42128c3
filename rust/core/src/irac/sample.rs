//! Medians and sigma clipping of a few hundred pixels.
//!
//! Nothing is sorted or moved. A median is found by a few vector passes that count the values
//! below a guess, and a clipped sample is just a range of values.

use fearless_simd::{f32x16, i32x16, mask32x16, prelude::*};

use super::frame::LANES;

const CLIP_SIGMAS: f32 = 3.0;

/// Finite values in no order.
#[derive(Default)]
pub struct Sample {
    values: Vec<f32>,
    len: usize,
}

/// The values of a sample between `low` and `high`, inclusive.
#[derive(Clone, Copy)]
pub struct Kept {
    low: f32,
    high: f32,
    below: usize,
    pub count: usize,
    pub mean: f64,
    /// With `count − 1` degrees of freedom.
    pub deviation: f64,
}

impl Sample {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Adds the chosen lanes, which must be finite.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, values: f32x16<S>, chosen: mask32x16<S>) {
        if self.values.len() < self.len + 2 * LANES {
            self.values.resize(2 * self.len + 2 * LANES, 0.0);
        }
        (values.compress(chosen)).store_slice(&mut self.values[self.len..][..LANES]);
        self.len += chosen.to_bitmask().count_ones() as usize;
    }

    #[inline(always)]
    fn vectors(&self) -> &[[f32; LANES]] {
        self.values[..self.len.next_multiple_of(LANES)]
            .as_chunks()
            .0
    }

    /// Ends the pushing. Gives the whole sample and its median, unless it has under two values.
    #[inline(always)]
    pub fn finish<S: Simd>(&mut self, simd: S) -> Option<(Kept, f32)> {
        if self.len < 2 {
            return None;
        }
        // NaN fails every comparison, so the padding is never counted.
        self.values[self.len..][..LANES].fill(f32::NAN);
        let mut least = f32x16::splat(simd, f32::INFINITY);
        let mut most = -least;
        for values in self.vectors() {
            let values = f32x16::load_array_ref(simd, values);
            least = values.simd_lt(least).select(values, least);
            most = values.simd_gt(most).select(values, most);
        }
        let mut all = Kept {
            low: least.reduce_min(),
            high: most.reduce_max(),
            below: 0,
            count: self.len,
            mean: f64::NAN,
            deviation: f64::NAN,
        };
        let median = self.median(simd, &all, self.values[0]);
        all = self.between(simd, all.low, all.high, median);
        Some((all, median))
    }

    /// `center` should be near the mean, so that single precision is enough.
    #[inline(always)]
    fn between<S: Simd>(&self, simd: S, low: f32, high: f32, center: f32) -> Kept {
        let zero = f32x16::splat(simd, 0.0);
        let (mut sum, mut squares) = (zero, zero);
        let (mut below, mut count) = (i32x16::splat(simd, 0), i32x16::splat(simd, 0));
        for values in self.vectors() {
            let values = f32x16::load_array_ref(simd, values);
            let inside = values.simd_ge(low) & values.simd_le(high);
            let offsets = inside.select(values - center, zero);
            below = values.simd_lt(low).select(below + 1, below);
            count = inside.select(count + 1, count);
            sum += offsets;
            squares = offsets.mul_add(offsets, squares);
        }
        let count = count.reduce_sum();
        let (n, sum) = (f64::from(count), f64::from(sum.reduce_sum()));
        let scatter = f64::from(squares.reduce_sum()) - sum * sum / n;
        Kept {
            low,
            high,
            below: below.reduce_sum() as usize,
            count: count as usize,
            mean: f64::from(center) + sum / n,
            deviation: (scatter.max(0.0) / (n - 1.0)).sqrt(),
        }
    }

    /// What is left of `kept` within three deviations of `median`, if that is two values or more.
    #[inline(always)]
    pub fn clip<S: Simd>(&self, simd: S, kept: &Kept, median: f32) -> Kept {
        let reach = CLIP_SIGMAS * kept.deviation as f32;
        let (low, high) = (kept.low.max(median - reach), kept.high.min(median + reach));
        let clipped = self.between(simd, low, high, median);
        if clipped.count < 2 { *kept } else { clipped }
    }

    /// The median of `kept`. A good `guess` saves a pass or two.
    #[inline(always)]
    pub fn median<S: Simd>(&self, simd: S, kept: &Kept, guess: f32) -> f32 {
        let first = kept.below + (kept.count - 1) / 2;
        let second = kept.below + kept.count / 2;
        let (mut low, mut high) = (kept.low, kept.high);
        let (mut low_rank, mut high_rank) = (kept.below, kept.below + kept.count - 1);
        let mut pivot = guess;
        // Each pass moves an end inwards onto a value of the sample, so ties cannot stall it.
        while low < high {
            if !(low <= pivot && pivot < high) {
                pivot = low;
            }
            let mut count = i32x16::splat(simd, 0);
            let mut over = f32x16::splat(simd, f32::INFINITY);
            let mut under = -over;
            for values in self.vectors() {
                let values = f32x16::load_array_ref(simd, values);
                let lower = values.simd_le(pivot);
                count = lower.select(count + 1, count);
                under = lower.select(under.max(values), under);
                over = values.simd_gt(pivot).select(over.min(values), over);
            }
            let count = count.reduce_sum() as usize;
            if count > second {
                (high, high_rank) = (under.reduce_max(), count - 1);
            } else if count <= first {
                (low, low_rank) = (over.reduce_min(), count);
            } else {
                return under.reduce_max().midpoint(over.reduce_min());
            }
            let share = ((first - low_rank) as f32 + 0.5) / (high_rank - low_rank + 1) as f32;
            pivot = low * (1.0 - share) + high * share;
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    fn sorted_median(sorted: &[f32]) -> f32 {
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    fn check<S: Simd>(simd: S, values: &mut [f32]) {
        let mut sample = Sample::default();
        for &value in values.iter() {
            sample.push(f32x16::splat(simd, value), mask32x16::from_bitmask(simd, 4));
        }
        values.sort_by(f32::total_cmp);
        let (all, median) = sample.finish(simd).unwrap();
        assert_eq!(median, sorted_median(values));
        let kept = sample.clip(simd, &all, median);
        let inside = &values[kept.below..][..kept.count];
        assert!(inside.iter().all(|v| (kept.low..=kept.high).contains(v)));
        assert_eq!(sample.median(simd, &kept, median), sorted_median(inside));
    }

    #[test]
    fn medians_equal_those_of_a_sort() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
        for case in 0..3000 {
            let draw = |_| match (case % 3, random.next_u32()) {
                (0, bits) => (bits % 5) as f32,
                (1, bits) => 1e3 / (bits % 1000 + 1) as f32,
                (_, bits) => Some(f32::from_bits(bits))
                    .filter(|v| v.is_finite())
                    .unwrap_or(0.0),
            };
            let mut values: Vec<f32> = (0..2 + case % 200).map(draw).collect();
            dispatch!(Level::new(), simd => check(simd, &mut values));
        }
    }
}
