//! Division by the star, high-pass and cross-correlation, in one pass over the cube.
//!
//! The recipe is linear, so the caller folds it into a few basis spectra and a matrix that mixes
//! them into velocities. Only the star's spectrum changes between exposures.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis};

use super::exposure::{Encoding, Exposure, byte_order, vector};
use super::star::{self, Aperture};
use crate::tiles::{Row, WIDTH, accumulate, accumulate_while_fetching};
use crate::{Result, Workers, require};

/// Channels read together. Each is a bit in a gap mask.
const BLOCK: usize = 16;
/// The most pixels in one item of work, so that its sums stay in the second-level cache.
const SPAN: usize = 4096;

/// The folded recipe.
pub struct Recipe<'a> {
    /// The channels in use, in order of wavelength.
    pub channels: &'a [usize],
    /// Where each unbroken stretch of them ends. A gap is never bridged across a mask.
    pub segment_ends: &'a [usize],
    /// `(channel, rank)`.
    pub basis: &'a [f32],
    /// `(rank, velocity)`.
    pub mix: &'a [f32],
    /// Where the star's spectrum is measured.
    pub aperture: Aperture,
    /// A spectrum to use for the star instead.
    pub star: Option<&'a [f32]>,
}

/// Writes the `(time, velocity, pixel)` correlation to `out`.
///
/// Missing samples are bridged linearly, after the division. A spaxel with none is NaN.
pub fn correlate(
    workers: &Workers,
    exposures: &[Exposure],
    recipe: &Recipe,
    mut out: ArrayViewMut3<f32>,
) -> Result<()> {
    let (_, velocities, pixels) = out.dim();
    let rank = recipe.mix.len() / velocities.max(1);
    require(
        rank > 0 && recipe.basis.len() == rank * recipe.channels.len(),
        "the basis does not match the channels",
    )?;
    let running = LazyLock::new(|| RunningSums::new(recipe.basis, rank));
    let largest = if exposures.len() * pixels < 4 * SPAN {
        SPAN / 2
    } else {
        SPAN
    };
    let span = pixels
        .div_ceil(pixels.div_ceil(largest))
        .next_multiple_of(WIDTH);
    let mut items = Vec::new();
    for (exposure, maps) in exposures.iter().zip(out.outer_iter_mut()) {
        let spans = maps.into_axis_chunks_iter_mut(Axis(1), span).enumerate();
        items.extend(spans.map(|(index, maps)| (exposure, index * span, maps)));
    }
    workers.each_with(
        items.into_iter(),
        Pass::default,
        |pass, (exposure, start, maps)| {
            let pixels = start..start + maps.ncols();
            dispatch!(Level::new(), simd => {
                project(simd, pass, exposure, recipe, pixels.clone(), rank);
                if !pass.gaps.is_empty() {
                    pass.bridge_gaps(exposure, recipe, &running, pixels);
                }
                mix(simd, pass, recipe.mix, rank, maps);
            });
        },
    )
}

/// The state of one span of pixels in one exposure.
#[derive(Default)]
struct Pass {
    /// `(tile, rank)`.
    sums: Vec<Row>,
    /// NaN in a channel that cannot be used.
    star: Vec<f32>,
    /// `(block, pixel)`: a bit for each missing channel. Empty if nothing is missing.
    gaps: Vec<u16>,
    decoded: Vec<f32>,
}

#[simd]
fn project<S: Simd>(
    simd: S,
    pass: &mut Pass,
    exposure: &Exposure,
    recipe: &Recipe,
    pixels: Range<usize>,
    rank: usize,
) {
    let padded = pixels.len().next_multiple_of(WIDTH);
    let gaps_size = recipe.channels.len().div_ceil(BLOCK) * padded;
    pass.sums.clear();
    pass.sums.resize(padded / WIDTH * rank, Row::ZERO);
    pass.star.clear();
    pass.gaps.clear();
    let (runs, mut filled_star) = (aperture_runs(&recipe.aperture), None);
    let mut weights = vec![0.0; BLOCK * rank];
    let mut tile = [Row::ZERO; BLOCK];
    for (block, channels) in recipe.channels.chunks(BLOCK).enumerate() {
        let mut unusable = 0;
        for (row, &channel) in channels.iter().enumerate() {
            let index = block * BLOCK + row;
            // Measuring the star here, not beforehand, reads its pixels from memory only once.
            let mut flux = match recipe.star {
                Some(star) => star[index],
                None => aperture_sum(simd, exposure, channel, &runs),
            };
            if !flux.is_finite() && recipe.star.is_none() {
                let (channels, aperture) = (recipe.channels, &recipe.aperture);
                flux = filled_star.get_or_insert_with(|| {
                    star::spectrum(simd, exposure, channels, aperture, f32::INFINITY)
                })[index];
            }
            let usable = flux > 0.0 && flux.is_normal();
            unusable |= u32::from(!usable) << row;
            pass.star.push(if usable { flux } else { f32::NAN });
            let scale = if usable { flux.recip() } else { 0.0 };
            for (weight, basis) in weights[row * rank..][..rank]
                .iter_mut()
                .zip(&recipe.basis[index * rank..])
            {
                *weight = basis * scale;
            }
        }
        let later = recipe.channels.iter().skip((block + 1) * BLOCK).take(BLOCK);
        if pixels.len() < exposure.pixels() {
            // The star may lie outside this span, which alone is fetched ahead below.
            for (&channel, (y, x, _)) in
                later.clone().flat_map(|c| runs.iter().map(move |r| (c, r)))
            {
                let first = y * exposure.shape[2] + x;
                exposure.prefetch(channel, first..first + 16);
            }
        }
        let mut sources = [&[][..]; BLOCK];
        let in_place = channels.iter().zip(&mut sources).all(|(&channel, source)| {
            let raw = exposure
                .raw(channel, pixels.start)
                .and_then(|raw| raw.get(..exposure.encoding.size() * padded));
            raw.map(|raw| *source = raw).is_some()
        });
        let mut encoding = exposure.encoding;
        if !in_place {
            encoding = Encoding {
                double: false,
                swapped: false,
            };
            pass.decoded.resize(BLOCK * padded, 0.0);
            for ((&channel, source), copy) in channels
                .iter()
                .zip(&mut sources)
                .zip(pass.decoded.chunks_exact_mut(padded))
            {
                exposure.read(simd, channel, pixels.clone(), copy);
                *source = bytemuck::cast_slice(copy);
            }
        }
        // The next block is fetched from end to end: memory is quicker at one stream than at sixteen.
        let length = exposure.encoding.size() * padded;
        let share = length.div_ceil((padded / (WIDTH * BLOCK)).max(1));
        let mut later = later
            .filter_map(|&channel| exposure.raw(channel, pixels.start))
            .flat_map(|raw| raw[..length.min(raw.len())].chunks(share));
        let tile = &mut tile[..channels.len()];
        for (start, sums) in (0..).step_by(WIDTH).zip(pass.sums.chunks_exact_mut(rank)) {
            let total = if encoding.double {
                stage::<S, 8>(simd, &sources, start, encoding.swapped, tile)
            } else {
                stage::<S, 4>(simd, &sources, start, encoding.swapped, tile)
            };
            if unusable != 0 || !total.is_finite().all_true() {
                pass.gaps.resize(gaps_size, 0);
                blank_gaps(
                    tile,
                    unusable,
                    &mut pass.gaps[block * padded + start..][..WIDTH],
                );
            }
            accumulate_while_fetching(simd, &weights, tile, sums, later.next().unwrap_or_default());
        }
    }
}

/// Decodes one tile, and returns a sum that is finite only if every sample is.
#[inline(always)]
fn stage<S: Simd, const SIZE: usize>(
    simd: S,
    sources: &[&[u8]],
    start: usize,
    swapped: bool,
    tile: &mut [Row],
) -> f32x16<S> {
    let order = byte_order::<S, SIZE>(simd, swapped);
    let mut total = f32x16::splat(simd, 0.0);
    for (row, source) in tile.iter_mut().zip(sources) {
        let (low, high) = source[SIZE * start..][..SIZE * WIDTH].split_at(SIZE * 16);
        let (low, high) = (
            vector::<S, SIZE>(simd, low, order),
            vector::<S, SIZE>(simd, high, order),
        );
        low.store_slice(&mut row.0[..16]);
        high.store_slice(&mut row.0[16..]);
        total += low + high;
    }
    total
}

/// Zeroes the samples that are not finite, and sets a bit in `gaps` for each.
#[inline(always)]
fn blank_gaps(tile: &mut [Row], unusable: u32, gaps: &mut [u16]) {
    let mut missing = [unusable; WIDTH];
    for (bit, row) in tile.iter_mut().enumerate() {
        for (missing, value) in missing.iter_mut().zip(&mut row.0) {
            *missing |= if value.is_finite() { 0 } else { 1 << bit };
            *value = if value.is_finite() { *value } else { 0.0 };
        }
    }
    gaps.iter_mut()
        .zip(missing)
        .for_each(|(gap, bits)| *gap = bits as u16);
}

/// An aperture as `(y, x, weights)` for runs of 16 pixels.
fn aperture_runs(aperture: &Aperture) -> Vec<(usize, usize, [f32; 16])> {
    let mut runs: Vec<(usize, usize, [f32; 16])> = Vec::new();
    for &(y, x, weight) in aperture {
        match runs.last_mut() {
            Some(run) if run.0 == y && (run.1..run.1 + 16).contains(&x) => {
                run.2[x - run.1] = weight
            }
            _ => runs.push((
                y,
                x,
                std::array::from_fn(|i| if i == 0 { weight } else { 0.0 }),
            )),
        }
    }
    runs
}

#[inline(always)]
fn aperture_sum<S: Simd>(
    simd: S,
    exposure: &Exposure,
    channel: usize,
    runs: &[(usize, usize, [f32; 16])],
) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (y, x, weights) in runs {
        let weights = f32x16::load_array_ref(simd, weights);
        let values = exposure.sixteen(simd, channel, *y, *x);
        sum = weights
            .simd_gt(0.0)
            .select(values.mul_add(weights, sum), sum);
    }
    sum.reduce_sum()
}

/// Running sums of the basis and of channel × basis, which bridge a gap of any length at once.
struct RunningSums {
    rank: usize,
    sums: Vec<(f64, f64)>,
}

impl RunningSums {
    fn new(basis: &[f32], rank: usize) -> Self {
        let mut sums = vec![(0.0, 0.0); rank];
        for (index, &value) in basis.iter().enumerate() {
            let (value, channel) = (f64::from(value), (index / rank) as f64);
            sums.push((sums[index].0 + value, sums[index].1 + channel * value));
        }
        Self { rank, sums }
    }

    /// The sum over `gap` of basis vector `k` times `level + slope · channel`.
    fn line(&self, k: usize, gap: &Range<usize>, level: f64, slope: f64) -> f32 {
        let (from, to) = (
            self.sums[gap.start * self.rank + k],
            self.sums[gap.end * self.rank + k],
        );
        (level * (to.0 - from.0) + slope * (to.1 - from.1)) as f32
    }
}

impl Pass {
    fn bridge_gaps(
        &mut self,
        exposure: &Exposure,
        recipe: &Recipe,
        running: &RunningSums,
        pixels: Range<usize>,
    ) {
        let (count, padded) = (recipe.channels.len(), pixels.len().next_multiple_of(WIDTH));
        let mut missing = vec![0; padded];
        for block in self.gaps.chunks_exact(padded) {
            missing
                .iter_mut()
                .zip(block)
                .for_each(|(total, bits)| *total += bits.count_ones());
        }
        for (lane, pixel) in pixels.enumerate().filter(|&(lane, _)| missing[lane] > 0) {
            let sums = &mut self.sums[lane / WIDTH * running.rank..][..running.rank];
            if missing[lane] as usize + 2 > count {
                sums.iter_mut()
                    .for_each(|sum| sum.0[lane % WIDTH] = f32::NAN);
                continue;
            }
            let (y, x) = (pixel / exposure.shape[2], pixel % exposure.shape[2]);
            let ratio =
                |i: usize| f64::from(exposure.value(recipe.channels[i], y, x) / self.star[i]);
            let next = |mut index: usize, end: usize, flip: u16| {
                while index < end {
                    let bits = (self.gaps[index / BLOCK * padded + lane] ^ flip) >> (index % BLOCK);
                    if bits != 0 {
                        return end.min(index + bits.trailing_zeros() as usize);
                    }
                    index = (index + 1).next_multiple_of(BLOCK);
                }
                end
            };
            let mut segment_start = 0;
            for &segment_end in recipe.segment_ends {
                let mut start = next(segment_start, segment_end, 0);
                while start < segment_end {
                    let gap = start..next(start, segment_end, u16::MAX);
                    let before = (gap.start > segment_start).then(|| ratio(gap.start - 1));
                    let after = (gap.end < segment_end).then(|| ratio(gap.end));
                    let first = before.or(after).unwrap_or(0.0);
                    let slope = (after.unwrap_or(first) - first) / (gap.len() + 1) as f64;
                    let level = first - slope * (gap.start as f64 - 1.0);
                    for (k, sum) in sums.iter_mut().enumerate() {
                        sum.0[lane % WIDTH] += running.line(k, &gap, level, slope);
                    }
                    start = next(gap.end, segment_end, 0);
                }
                segment_start = segment_end;
            }
        }
    }
}

#[simd]
fn mix<S: Simd>(simd: S, pass: &Pass, mix: &[f32], rank: usize, mut maps: ArrayViewMut2<f32>) {
    // The reference spectrum has unit sum. Unusable channels count as the mean of the others.
    let usable = pass.star.iter().filter(|flux| !flux.is_nan());
    let mean = usable.clone().map(|&flux| f64::from(flux)).sum::<f64>() / usable.count() as f64;
    let total = mean * pass.star.len() as f64;
    let weights: Vec<f32> = mix.iter().map(|&w| (f64::from(w) * total) as f32).collect();
    let mut mixed = vec![Row::ZERO; maps.nrows()];
    let mut maps: Vec<&mut [f32]> = maps
        .outer_iter_mut()
        .filter_map(|map| map.into_slice())
        .collect();
    for (tile, sums) in pass.sums.chunks_exact(rank).enumerate() {
        mixed.fill(Row::ZERO);
        accumulate(simd, &weights, sums, &mut mixed);
        for (map, row) in maps.iter_mut().zip(&mixed) {
            let rest = &mut map[tile * WIDTH..];
            match rest.first_chunk_mut() {
                Some(whole) => *whole = row.0,
                None => rest.copy_from_slice(&row.0[..rest.len()]),
            }
        }
    }
}
