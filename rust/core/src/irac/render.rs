//! Simulated subarray frames of one star.

use std::f64::consts::SQRT_2;
use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::{Result, Workers, require};

/// The side of a frame, in pixels.
pub const SIDE: usize = 32;
const FRAMES_PER_ITEM: usize = 32;

/// Picking from a table is several times faster than drawing each pixel's deviate afresh.
static DEVIATES: OnceLock<Vec<f32>> = OnceLock::new();

/// 65,536 normal deviates, with a mean of exactly zero and a variance of exactly one.
fn deviates() -> Vec<f32> {
    let random = Xoshiro256PlusPlus::seed_from_u64(0);
    let half: Vec<f64> = StandardNormal.sample_iter(random).take(1 << 15).collect();
    let sigma = (half.iter().map(|z| z * z).sum::<f64>() / half.len() as f64).sqrt();
    let both = half.iter().flat_map(|z| [z / sigma, -z / sigma]);
    both.map(|z| z as f32).collect()
}

/// What does not change from frame to frame.
pub struct Camera<'a> {
    /// The Gaussians that make up a star's image, each `[share, dx, dy, sigma]`.
    pub psf: &'a [[f64; 4]],
    /// Electrons in each pixel.
    pub sky: f32,
    /// In electrons.
    pub read_noise: f32,
    /// With a frame's number, this fixes its noise in units of each pixel's sigma.
    pub seed: u64,
}

/// The error function from `−ERF_REACH` to `ERF_REACH`, fine enough to interpolate to 10⁻⁷.
static ERF: OnceLock<Vec<f64>> = OnceLock::new();
const ERF_REACH: f64 = 4.0;
const ERF_STEPS_PER_UNIT: f64 = 1024.0;

fn erf_table() -> Vec<f64> {
    let steps = (2.0 * ERF_REACH * ERF_STEPS_PER_UNIT) as u32;
    (0..=steps + 1)
        .map(|step| libm::erf(f64::from(step) / ERF_STEPS_PER_UNIT - ERF_REACH))
        .collect()
}

/// The share of a Gaussian that falls in each pixel along one axis.
#[inline(always)]
fn profile(center: f64, sigma: f64) -> [f32; SIDE] {
    let (table, scale) = (ERF.get_or_init(erf_table), 1.0 / (SQRT_2 * sigma));
    let below = |edge: f64| {
        let z = ((edge - center) * scale).clamp(-ERF_REACH, ERF_REACH);
        let place = (z + ERF_REACH) * ERF_STEPS_PER_UNIT;
        let step = place as usize;
        0.5 * (table[step] + (table[step + 1] - table[step]) * (place - step as f64))
    };
    let (mut shares, mut so_far) = ([0.0; SIDE], below(-0.5));
    for (share, pixel) in shares.iter_mut().zip(0_u32..) {
        let next = below(f64::from(pixel) + 0.5);
        (*share, so_far) = ((next - so_far) as f32, next);
    }
    shares
}

impl Camera<'_> {
    #[inline(always)]
    fn expose(&self, number: u64, [x, y, electrons, blur]: [f64; 4], out: &mut [[f32; SIDE]]) {
        out.fill([self.sky; SIDE]);
        for &[share, dx, dy, sigma] in self.psf {
            let sigma = (sigma * sigma + blur * blur).sqrt();
            let across = profile(x + dx, sigma);
            for (row, along) in out.iter_mut().zip(profile(y + dy, sigma)) {
                let light = along * (share * electrons) as f32;
                row.iter_mut()
                    .zip(across)
                    .for_each(|(pixel, part)| *pixel += light * part);
            }
        }
        let table = &DEVIATES.get_or_init(deviates)[..1 << 16];
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed.wrapping_add(number));
        for row in out {
            let mut deviates = [0.0; SIDE];
            for four in deviates.as_chunks_mut::<4>().0 {
                let bits = random.next_u64();
                for (part, deviate) in four.iter_mut().enumerate() {
                    *deviate = table[usize::from((bits >> (16 * part)) as u16)];
                }
            }
            for (pixel, deviate) in row.iter_mut().zip(deviates) {
                *pixel += (pixel.abs() + self.read_noise * self.read_noise).sqrt() * deviate;
            }
        }
    }

    /// Fills `out` with a frame for each `[x, y, electrons, blur]`, numbered from `first`.
    pub fn render(
        &self,
        workers: &Workers,
        stars: &[[f64; 4]],
        first: u64,
        out: &mut [f32],
    ) -> Result<()> {
        require(
            out.len() == stars.len() * SIDE * SIDE,
            "each star needs one frame",
        )?;
        let items = out
            .as_chunks_mut::<SIDE>()
            .0
            .chunks_mut(FRAMES_PER_ITEM * SIDE);
        workers.each(items.enumerate(), |(item, rows)| {
            for (index, frame) in (item * FRAMES_PER_ITEM..).zip(rows.chunks_mut(SIDE)) {
                let number = first.wrapping_add(index as u64);
                dispatch!(Level::new(), _simd => self.expose(number, stars[index], frame));
            }
        })
    }
}
