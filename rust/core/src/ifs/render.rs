//! Painting sources and detector noise into a cube.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

use crate::{Result, Workers, require};

/// A source whose image changes smoothly with wavelength.
pub struct Source<'a> {
    /// `(node, pixel)`: the image at two or more wavelengths.
    pub images: &'a [f32],
    /// For each channel, its place among the nodes, as a fractional index.
    pub places: &'a [f32],
    /// `(channel, row)`: the spectrum, which may differ between rows of the image.
    pub spectra: &'a [f32],
}

/// Adds `source` to a `(channel, y, x)` cube with rows of `width`.
pub fn add_source(
    workers: &Workers,
    cube: &mut [f32],
    width: usize,
    source: &Source,
) -> Result<()> {
    let rows = source.spectra.len() / source.places.len().max(1);
    let pixels = rows * width;
    require(
        pixels > 0
            && cube.len() == source.places.len() * pixels
            && source.images.len() >= 2 * pixels,
        "the source does not match the cube",
    )?;
    workers.each(
        cube.chunks_mut(16 * pixels).enumerate(),
        |(block, planes)| {
            for (channel, plane) in (16 * block..).zip(planes.chunks_exact_mut(pixels)) {
                dispatch!(Level::new(), simd => paint(simd, plane, width, source, channel));
            }
        },
    )
}

#[simd]
fn paint<S: Simd>(_: S, plane: &mut [f32], width: usize, source: &Source, channel: usize) {
    let pixels = plane.len();
    let node = (source.places[channel] as usize).min(source.images.len() / pixels - 2);
    let blend = source.places[channel] - node as f32;
    let (low, high) = source.images[node * pixels..].split_at(pixels);
    let spectrum = &source.spectra[channel * (pixels / width)..];
    let images = low.chunks_exact(width).zip(high.chunks_exact(width));
    for ((row, (low, high)), flux) in plane.chunks_exact_mut(width).zip(images).zip(spectrum) {
        for ((value, low), high) in row.iter_mut().zip(low).zip(high) {
            *value += flux * (low + blend * (high - low));
        }
    }
}

/// Multiplies `photons` by `flat`, and adds Gaussian photon and read noise.
pub fn expose(
    workers: &Workers,
    photons: &mut [f32],
    flat: &[f32],
    read_noise: f32,
    seed: u64,
) -> Result<()> {
    const ITEM: usize = 1 << 15;
    let items = photons.chunks_mut(ITEM).zip(flat.chunks(ITEM)).enumerate();
    workers.each_with(
        items,
        Vec::new,
        |noise: &mut Vec<f32>, (index, (photons, flat))| {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_add(index as u64));
            noise.clear();
            noise.extend((0..photons.len()).map(|_| -> f32 { StandardNormal.sample(&mut random) }));
            for ((value, flat), noise) in photons.iter_mut().zip(flat).zip(noise.iter()) {
                let mean = *value * flat;
                *value = mean + noise * (mean.max(0.0) + read_noise * read_noise).sqrt();
            }
        },
    )
}
