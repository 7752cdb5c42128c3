//! Exact overlaps of a circle with square pixels.
//!
//! The area of the circle inside the rectangle between its centre and a pixel corner `(x, y)` is
//! `x·y` if the corner lies inside the circle, and `G(x) + G(y) − πr²/4` if not, where `G(x)` is
//! the area under the arc from 0 to `x`. So the arcs are needed once for each row and column.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use fearless_simd::{f64x8, prelude::*};

const LANES: usize = 8;

/// Taylor coefficients of `asin(s) / s` in `s²`, enough for rounding error at `s ≤ sin(π/8)`.
const ARCSINE: [f64; 17] = {
    let mut terms = [1.0; 17];
    let mut n = 1;
    while n < terms.len() {
        let odd = (2 * n - 1) as f64;
        terms[n] = terms[n - 1] * odd * odd / ((odd + 1.0) * (odd + 2.0));
        n += 1;
    }
    terms
};

/// The angle with this sine and cosine, both non-negative. The standard library's is scalar.
#[inline(always)]
fn angle<S: Simd>(simd: S, sine: f64x8<S>, cosine: f64x8<S>) -> f64x8<S> {
    let half_sine = sine.min(cosine) / ((sine.max(cosine) + 1.0) * 2.0).sqrt();
    let square = half_sine * half_sine;
    let fourth = square * square;
    let (mut even, mut odd) = (f64x8::splat(simd, ARCSINE[16]), f64x8::splat(simd, 0.0));
    for pair in ARCSINE[..16].chunks_exact(2).rev() {
        even = even.mul_add(fourth, pair[0]);
        odd = odd.mul_add(fourth, pair[1]);
    }
    let small = odd.mul_add(square, even) * half_sine * 2.0;
    sine.simd_gt(cosine).select(-small + FRAC_PI_2, small)
}

/// The pixel edges along one axis, in radii from the centre and clamped to the circle.
///
/// One more follows the whole vectors. It is always beyond the circle, so it never changes.
#[derive(Clone)]
struct Edges {
    offset: Vec<f64>,
    area_under_arc: Vec<f64>,
}

impl Edges {
    #[inline(always)]
    fn place<S: Simd>(&mut self, simd: S, first_edge: f64, radius: f64) {
        let blocks = self.offset.chunks_exact_mut(LANES);
        for (block, (offset, area)) in blocks
            .zip(self.area_under_arc.chunks_exact_mut(LANES))
            .enumerate()
        {
            let index = f64x8::from_fn(simd, |lane| lane as f64) + (block * LANES) as f64;
            let signed = ((index + first_edge) * radius.recip()).max(-1.0).min(1.0);
            let sine = signed.abs();
            let cosine = ((-sine + 1.0) * (sine + 1.0)).sqrt();
            signed.store_slice(offset);
            (sine.mul_add(cosine, angle(simd, sine, cosine)) * 0.5).store_slice(area);
        }
    }

    /// The circle's signed area between its centre and each corner of one edge with those at `x`.
    #[inline(always)]
    fn area<S: Simd>(&self, edge: usize, x: f64x8<S>, arc_x: f64x8<S>) -> f64x8<S> {
        let (y, arc) = (self.offset[edge], self.area_under_arc[edge]);
        let inside = x.mul_add(x, y * y).simd_le(1.0);
        inside.select(x * y, (arc_x + (arc - FRAC_PI_4)).copysign(x * y))
    }
}

/// The values at the two edges of eight pixels.
#[inline(always)]
fn lower_and_upper<S: Simd>(simd: S, edges: &[f64]) -> [f64x8<S>; 2] {
    let lower = f64x8::from_slice(simd, &edges[..LANES]);
    [lower, lower.shift_elements_left::<1>(edges[LANES])]
}

/// The share of each pixel that a circle covers. Make it once, and move it with [`Self::place`].
#[derive(Clone)]
pub struct Circle {
    radius: f64,
    size: usize,
    stride: usize,
    corner: (isize, isize),
    columns: Edges,
    rows: Edges,
    weights: Vec<f64>,
}

impl Circle {
    /// A circle with a finite, positive radius, not yet placed.
    pub fn new(radius: f64) -> Self {
        let size = (2.0 * radius).ceil() as usize + 1;
        let stride = size.next_multiple_of(LANES);
        let edges = Edges {
            offset: vec![1.0; stride + 1],
            area_under_arc: vec![FRAC_PI_4; stride + 1],
        };
        Self {
            radius,
            size,
            stride,
            corner: (0, 0),
            columns: edges.clone(),
            rows: edges,
            weights: vec![0.0; size * stride],
        }
    }

    /// Centres the circle on the finite position `(x, y)`.
    #[inline(always)]
    pub fn place<S: Simd>(&mut self, simd: S, x: f64, y: f64) {
        let radius = self.radius;
        let (left, bottom) = ((x - radius + 0.5).floor(), (y - radius + 0.5).floor());
        self.corner = (left as isize, bottom as isize);
        self.columns.place(simd, left - 0.5 - x, radius);
        self.rows.place(simd, bottom - 0.5 - y, radius);
        for start in (0..self.size).step_by(LANES) {
            let [x0, x1] = lower_and_upper(simd, &self.columns.offset[start..]);
            let [arc0, arc1] = lower_and_upper(simd, &self.columns.area_under_arc[start..]);
            let nearest_x = x0.max(-x1).max(0.0);
            let mut below = self.rows.area(0, x1, arc1) - self.rows.area(0, x0, arc0);
            for row in 0..self.size {
                let above = self.rows.area(row + 1, x1, arc1) - self.rows.area(row + 1, x0, arc0);
                let nearest_y = self.rows.offset[row]
                    .max(-self.rows.offset[row + 1])
                    .max(0.0);
                // Untouched pixels get an exact zero, so that a NaN there is never read.
                let touched = nearest_x
                    .mul_add(nearest_x, nearest_y * nearest_y)
                    .simd_lt(1.0);
                let weight = ((above - below) * (radius * radius)).max(0.0);
                touched
                    .select(weight, f64x8::splat(simd, 0.0))
                    .store_slice(&mut self.weights[row * self.stride + start..][..LANES]);
                below = above;
            }
        }
    }

    /// The `(x, y)` of the first pixel of the square that holds the circle.
    pub fn corner(&self) -> (isize, isize) {
        self.corner
    }

    /// The side of that square, in pixels.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The square's rows of weights, each padded with zeros to a multiple of 8.
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.weights.chunks_exact(self.stride)
    }

    /// The `(x, y, weight)` of each pixel that the circle touches, on or off any image.
    pub fn pixels(&self) -> impl Iterator<Item = (isize, isize, f64)> {
        (self.corner.1..).zip(self.rows()).flat_map(|(y, row)| {
            (self.corner.0..)
                .zip(row)
                .filter(|&(_, &weight)| weight > 0.0)
                .map(move |(x, &weight)| (x, y, weight))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};

    fn placed(x: f64, y: f64, radius: f64) -> Circle {
        let mut circle = Circle::new(radius);
        dispatch!(Level::new(), simd => circle.place(simd, x, y));
        circle
    }

    #[test]
    fn weights_sum_to_the_area() {
        for step in 1..200 {
            let radius = 0.05 * f64::from(step);
            let circle = placed(3.0 + radius * 7.3, -1.5 + radius, radius);
            let area: f64 = circle.pixels().map(|pixel| pixel.2).sum();
            assert!((area - std::f64::consts::PI * radius * radius).abs() < 1e-11);
            assert!(circle.pixels().all(|pixel| pixel.2 < 1.0 + 1e-12));
        }
    }

    #[test]
    fn a_pixel_just_outside_is_untouched() {
        let circle = placed(5.0, 5.0, 2.0);
        assert!(circle.pixels().all(|(x, y, _)| (x, y) != (3, 3)));
        assert_eq!(circle.pixels().count(), 21);
    }
}
