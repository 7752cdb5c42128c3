//! The box centroid of the Spitzer Science Center: first moments in a 7 × 7 box.

use fearless_simd::{f32x16, prelude::*};

use super::frame::{Frame, LANES, lane_numbers};
use super::sample::Sample;

const BOX_REACH: isize = 3;
const RING_START: isize = 6;
pub const RING_REACH: isize = 12;
const FWHM_PER_SIGMA: f64 = 2.354_820_045_030_949;

/// Where a star is, and how wide. Pairs are `[x, y]`.
#[derive(Clone, Copy)]
pub struct Centroid {
    pub position: [f64; 2],
    pub error: [f64; 2],
    pub fwhm: [f64; 2],
    pub noise_pixels: f64,
    pub background: f64,
}

impl Centroid {
    pub const UNKNOWN: Self = Self {
        position: [f64::NAN; 2],
        error: [f64::NAN; 2],
        fwhm: [f64::NAN; 2],
        noise_pixels: f64::NAN,
        background: f64::NAN,
    };

    /// Two passes from `start`. There is none if the box is half empty or holds no star.
    #[inline(always)]
    pub fn find<S: Simd>(
        simd: S,
        frame: Frame,
        start: [isize; 2],
        read_noise: f64,
        sample: &mut Sample,
    ) -> Option<Self> {
        let mut center = start;
        loop {
            let background = ring_median(simd, frame, center, sample)?;
            let found = Self::in_box(simd, frame, center, background, read_noise)?;
            let nearest = found.position.map(|value| (value + 0.5).floor() as isize);
            if center != start || nearest == start {
                return Some(found);
            }
            center = nearest;
        }
    }

    #[inline(always)]
    fn in_box<S: Simd>(
        simd: S,
        frame: Frame,
        center: [isize; 2],
        background: f32,
        read_noise: f64,
    ) -> Option<Self> {
        let zero = f32x16::splat(simd, 0.0);
        let dx = lane_numbers(simd) - BOX_REACH as f32;
        // For each column, the sums of a quantity times 1, dy and dy².
        let (mut light, mut variance) = ([zero; 3], [zero; 3]);
        let (mut squares, mut count) = (zero, 0);
        for dy in -BOX_REACH..=BOX_REACH {
            let (pixels, finite) = frame.run(simd, center[0] - BOX_REACH, center[1] + dy);
            let used = finite & dx.simd_le(BOX_REACH as f32);
            let star = used.select(pixels - background, zero);
            let noise = used.select(pixels.abs() + (read_noise * read_noise) as f32, zero);
            for (power, factor) in [1, dy, dy * dy].into_iter().enumerate() {
                light[power] = star.mul_add(factor as f32, light[power]);
                variance[power] = noise.mul_add(factor as f32, variance[power]);
            }
            squares = star.mul_add(star, squares);
            count += used.to_bitmask().count_ones() as isize;
        }
        let (flux, light) = moments(light, dx);
        let (noise, variance) = moments(variance, dx);
        let shift = light.map(|[first, _]| first / flux);
        let inside = shift.iter().all(|s| s.abs() <= BOX_REACH as f64);
        if !(inside && flux > 0.0 && 2 * count > (2 * BOX_REACH + 1).pow(2)) {
            return None;
        }
        let spread = |axis: usize, total: f64, [first, second]: [f64; 2]| {
            second - 2.0 * shift[axis] * first + shift[axis] * shift[axis] * total
        };
        Some(Self {
            position: [0, 1].map(|axis| center[axis] as f64 + shift[axis]),
            error: [0, 1].map(|axis| spread(axis, noise, variance[axis]).sqrt() / flux),
            fwhm: [0, 1].map(|a| FWHM_PER_SIGMA * (spread(a, flux, light[a]) / flux).sqrt()),
            noise_pixels: flux * flux / f64::from(squares.reduce_sum()),
            background: background.into(),
        })
    }
}

/// The total, and the first and second moments in x and in y.
#[inline(always)]
fn moments<S: Simd>(columns: [f32x16<S>; 3], dx: f32x16<S>) -> (f64, [[f64; 2]; 2]) {
    let [plain, first, second] = columns;
    let x = [(plain * dx).reduce_sum(), (plain * dx * dx).reduce_sum()];
    let y = [first.reduce_sum(), second.reduce_sum()];
    (
        plain.reduce_sum().into(),
        [x.map(f64::from), y.map(f64::from)],
    )
}

/// The median of the square ring around `center`, after one clip.
#[inline(always)]
pub fn ring_median<S: Simd>(
    simd: S,
    frame: Frame,
    center: [isize; 2],
    sample: &mut Sample,
) -> Option<f32> {
    sample.clear();
    for dy in -RING_REACH..=RING_REACH {
        let nearest = if dy.abs() < RING_START { RING_START } else { 0 };
        for left in [-RING_REACH, LANES as isize - RING_REACH] {
            let (pixels, finite) = frame.run(simd, center[0] + left, center[1] + dy);
            let distance = (lane_numbers(simd) + left as f32).abs();
            let in_ring = distance.simd_ge(nearest as f32) & distance.simd_le(RING_REACH as f32);
            sample.push(pixels, finite & in_ring);
        }
    }
    let (all, median) = sample.finish(simd)?;
    let kept = sample.clip(simd, &all, median);
    Some(if kept.count == all.count {
        median
    } else {
        sample.median(simd, &kept, median)
    })
}
