//! One image, read in vectors that may hang over its edges.

use fearless_simd::{f32x16, mask32x16, prelude::*};

use crate::memory::prefetch;

pub const LANES: usize = 16;

/// The vector `0, 1, 2, …`.
#[inline(always)]
pub fn lane_numbers<S: Simd>(simd: S) -> f32x16<S> {
    f32x16::from_fn(simd, |lane| lane as f32)
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub pixels: &'a [f32],
    pub width: isize,
    pub height: isize,
}

impl Frame<'_> {
    /// The pixel's value, or NaN if it is off the frame or infinite.
    #[inline(always)]
    pub fn at(&self, x: isize, y: isize) -> f32 {
        if (0..self.width).contains(&x) && (0..self.height).contains(&y) {
            let value = self.pixels[(y * self.width + x) as usize];
            if value.is_finite() {
                return value;
            }
        }
        f32::NAN
    }

    /// The pixels from `(x, y)` rightwards, and which of them are finite and on the frame.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, x: isize, y: isize) -> (f32x16<S>, mask32x16<S>) {
        let start = usize::try_from(y * self.width + x).ok();
        let values = match start.and_then(|start| self.pixels.get(start..start + LANES)) {
            Some(values) if (0..self.height).contains(&y) => f32x16::from_slice(simd, values),
            _ => f32x16::load_array(simd, self.run_at_edge(x, y)),
        };
        let columns = lane_numbers(simd) + x as f32;
        let inside = columns.simd_ge(0.0) & columns.simd_lt(self.width as f32);
        (values, inside & values.is_finite())
    }

    /// Hints that the pixels within `reach` of a position will be read soon.
    pub fn prefetch_around(&self, [x, y]: [f64; 2], reach: isize) {
        for row in (y as isize - reach).max(0)..(y as isize + reach + 2).min(self.height) {
            let first = self
                .pixels
                .as_ptr()
                .wrapping_offset(row * self.width + x as isize - reach);
            prefetch(first.cast(), 8 * reach as usize + 64);
        }
    }

    #[cold]
    fn run_at_edge(&self, x: isize, y: isize) -> [f32; LANES] {
        std::array::from_fn(|lane| self.at(x + lane as isize, y))
    }
}
