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

/// The share of a Gaussian that falls in each pixel along one axis.
fn profile(center: f64, sigma: f64) -> [f32; SIDE] {
    let edges: [f64; SIDE + 1] = std::array::from_fn(|edge| {
        let z = (edge as f64 - 0.5 - center) / (SQRT_2 * sigma);
        if z.abs() < 4.0 {
            libm::erf(z)
        } else {
            z.signum()
        }
    });
    std::array::from_fn(|pixel| (0.5 * (edges[pixel + 1] - edges[pixel])) as f32)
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
            let bits: [u64; SIDE / 4] = std::array::from_fn(|_| random.next_u64());
            let deviates: [f32; SIDE] =
                std::array::from_fn(|i| table[usize::from((bits[i / 4] >> (i % 4 * 16)) as u16)]);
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
