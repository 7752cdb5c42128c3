//! The noise-weighted residuals of all exposures, summed on the sky.
//!
//! The matched filter is linear in this one cube, so any number of templates and velocities cost
//! one pass over the data, and memory does not grow with the exposures. The stack's layout is
//! `(block, pixel, BLOCK)`: a vector holds neighbouring channels, which share their geometry.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::residuals::{BLOCK, Residuals};
use super::warp::Motion;
use crate::memory::prefetch;
use crate::tiles::Row;
use crate::{Result, Workers, require};

type Spectrum = [f32; BLOCK];

/// The four sky pixels that share one detector pixel, and their shares.
type Footprint = [(u32, f32); 4];

fn footprints(height: usize, width: usize, motion: Motion) -> Vec<Footprint> {
    let forward = motion.mapping();
    let sides = |at: f64, size: usize| {
        let low = (at + 1.0) as i64 - 1;
        [(low, 1.0 - (at - low as f64)), (low + 1, at - low as f64)].map(|(index, share)| {
            let inside = at > -1.0 && (0..size as i64).contains(&index);
            if inside {
                (index as u32, share as f32)
            } else {
                (0, 0.0)
            }
        })
    };
    let footprint = |x: usize, y: usize| {
        let [x, y] = forward(x as f64, y as f64);
        let (columns, rows) = (sides(x, width), sides(y, height));
        std::array::from_fn(|i| {
            (
                rows[i / 2].0 * width as u32 + columns[i % 2].0,
                rows[i / 2].1 * columns[i % 2].1,
            )
        })
    };
    (0..height)
        .flat_map(|y| (0..width).map(move |x| footprint(x, y)))
        .collect()
}

/// Sums of `star² / variance`: how much an exposure can tell of a planet.
pub struct Information {
    /// `(band, pixel)`, on the sky.
    pub by_pixel: Vec<f32>,
    /// By channel.
    pub by_channel: Vec<f32>,
}

/// Adds `residual · star / variance` to `stack`, moved onto the sky by `motion`.
pub fn add(
    workers: &Workers,
    fitted: &Residuals,
    star: &[f32],
    motion: Motion,
    stack: &mut [Spectrum],
) -> Result<Information> {
    let pixels = fitted.height * fitted.width;
    require(
        pixels > 0
            && star.len() == fitted.channels()
            && stack.len() == star.len().div_ceil(BLOCK) * pixels,
        "the stack does not match the exposure",
    )?;
    let footprints = footprints(fitted.height, fitted.width, motion);
    let blocks = workers.map(stack.chunks_exact_mut(pixels).enumerate(), |(block, plane)| {
        dispatch!(Level::new(), simd => add_block(simd, fitted, star, &footprints, block * BLOCK, plane))
    })?;
    let mut on_detector = vec![vec![Row::ZERO; fitted.tiles()]; fitted.bands()];
    for (block, (by_pixel, _)) in blocks.iter().enumerate() {
        for (total, own) in on_detector[fitted.band_of(block * BLOCK)]
            .iter_mut()
            .zip(by_pixel)
        {
            *total = Row::from_fn(|i| total[i] + own[i]);
        }
    }
    let mut by_pixel = vec![0.0; fitted.bands() * pixels];
    for (sky, rows) in by_pixel.chunks_exact_mut(pixels).zip(&on_detector) {
        for (footprint, value) in footprints
            .iter()
            .zip(bytemuck::cast_slice::<Row, f32>(rows))
        {
            footprint
                .iter()
                .for_each(|&(pixel, share)| sky[pixel as usize] += share * value);
        }
    }
    let by_channel = blocks
        .iter()
        .flat_map(|block| block.1)
        .take(star.len())
        .collect();
    Ok(Information {
        by_pixel,
        by_channel,
    })
}

/// Four rounds of a perfect shuffle transpose a 16 × 16 block.
#[inline(always)]
fn transposed<S: Simd>(mut rows: [f32x16<S>; BLOCK]) -> [f32x16<S>; BLOCK] {
    for _ in 0..4 {
        let before = rows;
        for i in 0..BLOCK / 2 {
            (rows[2 * i], rows[2 * i + 1]) = before[i].interleave(before[i + BLOCK / 2]);
        }
    }
    rows
}

#[simd]
fn add_block<S: Simd>(
    simd: S,
    fitted: &Residuals,
    star: &[f32],
    footprints: &[Footprint],
    first: usize,
    plane: &mut [Spectrum],
) -> (Vec<Row>, Spectrum) {
    let (band, zero) = (fitted.band_of(first), f32x16::splat(simd, 0.0));
    let mut by_pixel = vec![Row::ZERO; fitted.tiles()];
    let (mut by_channel, mut scores) = ([zero; BLOCK], [zero; BLOCK]);
    for (index, own) in footprints.chunks(BLOCK).enumerate() {
        for (pixel, _) in footprints
            .iter()
            .skip((index + 4) * BLOCK)
            .take(BLOCK)
            .flat_map(|later| [later[0], later[3]])
        {
            prefetch(plane.as_ptr().wrapping_add(pixel as usize).cast(), 1);
        }
        fitted.prefetch(index / 2 + 2, first + index % 2 * BLOCK / 2, BLOCK / 2);
        let mut total = zero;
        for (row, &star) in star[first..].iter().take(BLOCK).enumerate() {
            let (residual, weight) = fitted.weighted(simd, index * BLOCK, band, first + row);
            scores[row] = residual * (weight * star);
            total += weight * star * star;
            by_channel[row] += weight * star * star;
        }
        by_pixel[index / 2].set_half(index % 2, total);
        for (spectrum, footprint) in transposed(scores).iter().zip(own) {
            for &(pixel, share) in footprint {
                let sky = &mut plane[pixel as usize];
                spectrum
                    .mul_add(share, f32x16::load_array_ref(simd, sky))
                    .store_array(sky);
            }
        }
    }
    let mut totals = [0.0; BLOCK];
    for (total, sums) in totals.iter_mut().zip(by_channel) {
        *total = sums.reduce_sum();
    }
    (by_pixel, totals)
}

/// The spatial half of the matched filter, for each band.
pub struct SpatialFilter<'a> {
    /// The band of each block.
    pub bands: &'a [usize],
    /// `(band, side, side)`, with an odd side.
    pub kernels: &'a [f32],
    /// That side.
    pub side: usize,
    /// `(band, pixel)`: the weights that measure an error in the star's spectrum.
    pub probes: &'a [f32],
    /// `(band, pixel)`: what a unit error puts in the stack.
    pub ghosts: &'a [f32],
}

/// In each channel, removes the error of the star's spectrum and correlates with the PSF.
///
/// `out` is `(pixel, block, BLOCK)`. The stack is left without that error.
pub fn filter(
    workers: &Workers,
    stack: &mut [Spectrum],
    width: usize,
    filter: &SpatialFilter,
    out: &mut [Spectrum],
) -> Result<()> {
    let blocks = filter.bands.len();
    let pixels = stack.len() / blocks.max(1);
    require(
        pixels > 0 && width > 0 && out.len() == stack.len(),
        "the output does not match the stack",
    )?;
    workers.each(
        stack.chunks_exact_mut(pixels).zip(filter.bands),
        |(plane, &band)| {
            let mut error = [0.0; BLOCK];
            for (spectrum, probe) in plane.iter().zip(&filter.probes[band * pixels..]) {
                error
                    .iter_mut()
                    .zip(spectrum)
                    .for_each(|(error, value)| *error += probe * value);
            }
            for (spectrum, ghost) in plane.iter_mut().zip(&filter.ghosts[band * pixels..]) {
                spectrum
                    .iter_mut()
                    .zip(error)
                    .for_each(|(value, error)| *value -= ghost * error);
            }
        },
    )?;
    let stack = &*stack;
    workers.each_with(out.chunks_mut(width * blocks).enumerate(), Vec::new, |line, (y, out)| {
        for (block, (plane, &band)) in stack.chunks_exact(pixels).zip(filter.bands).enumerate() {
            let kernel = &filter.kernels[band * filter.side * filter.side..][..filter.side * filter.side];
            dispatch!(Level::new(), simd => correlate_row(simd, plane, width, kernel, filter.side, y, line));
            for (out, spectrum) in out[block..].iter_mut().step_by(blocks).zip(line.iter()) {
                *out = *spectrum;
            }
        }
    })
}

/// Leaves row `y` of the correlation at the start of `line`, whose rest is scratch space.
#[simd]
fn correlate_row<S: Simd>(
    simd: S,
    plane: &[Spectrum],
    width: usize,
    kernel: &[f32],
    side: usize,
    y: usize,
    line: &mut Vec<Spectrum>,
) {
    const RUN: usize = 6;
    let (reach, rounded) = (side / 2, width.next_multiple_of(RUN));
    line.clear();
    line.resize(2 * rounded + side, [0.0; BLOCK]);
    let (sums, padded) = line.split_at_mut(rounded);
    for (row, weights) in kernel.chunks_exact(side).enumerate() {
        let source = (y + row)
            .checked_sub(reach)
            .and_then(|y| plane.get(y * width..(y + 1) * width));
        let (Some(source), Some(first)) =
            (source, weights.iter().position(|&weight| weight != 0.0))
        else {
            continue;
        };
        let last = weights
            .iter()
            .rposition(|&weight| weight != 0.0)
            .unwrap_or(first);
        padded[reach..][..width].copy_from_slice(source);
        for (start, sums) in (0..).step_by(RUN).zip(sums.as_chunks_mut::<RUN>().0) {
            let mut totals = [f32x16::splat(simd, 0.0); RUN];
            for (total, sum) in totals.iter_mut().zip(sums.iter()) {
                *total = f32x16::load_array_ref(simd, sum);
            }
            for (values, &weight) in padded[start + first..]
                .windows(RUN)
                .zip(&weights[first..=last])
            {
                for (total, value) in totals.iter_mut().zip(values) {
                    *total = f32x16::load_array_ref(simd, value).mul_add(weight, *total);
                }
            }
            for (total, sum) in totals.iter().zip(sums) {
                total.store_array(sum);
            }
        }
    }
}
