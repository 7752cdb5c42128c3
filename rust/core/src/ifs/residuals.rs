//! One exposure less its starlight, with the noise of every sample measured from what is left.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, i32x16, mask32x16, prelude::*};
use fearless_simd_macros::simd;

use super::exposure::Exposure;
use crate::memory::prefetch;
use crate::tiles::{Row, WIDTH, accumulate};
use crate::{Result, Workers, require};

/// Channels that later steps handle together. Bands are whole numbers of blocks.
pub const BLOCK: usize = 16;
/// The squared number of sigmas past which a sample is an outlier.
const CLIP: f32 = 25.0;
/// Tiles read together, so that each channel gives a run of whole cache lines.
const GROUP: usize = 2;

/// The linear model of the starlight in a spaxel. Its arrays count only the channels in use.
pub struct Model<'a> {
    /// The channels in use, in order of wavelength.
    pub channels: &'a [usize],
    /// Brings the samples near 1, so that their squares are safe in single precision.
    pub scale: f32,
    /// The star's scaled spectrum; 0 in a channel that this exposure cannot use.
    pub star: &'a [f32],
    /// `(channel, term)`: takes a spectrum to its coefficients.
    pub analysis: &'a [f32],
    /// `(block, term, BLOCK)`: takes the coefficients to the model, padded with zeros.
    pub synthesis: &'a [f32],
    /// Channels in a band, within which a spaxel has one level of noise.
    pub band: usize,
}

/// What one tile of pixels holds.
#[derive(Clone, Default)]
struct Tile {
    /// By channel; NaN where missing.
    residuals: Vec<Row>,
    /// By channel: the inverse of the supplied variance, if there is one.
    supplied: Vec<Row>,
    /// By band: the inverse of the mean square of the residuals, in supplied sigmas.
    precision: Vec<Row>,
    /// By band: the model over the star's spectrum.
    image: Vec<Row>,
    /// By channel: the sum and the count of the squared residuals, in those sigmas.
    scatter: Vec<(f32, f32)>,
}

/// The residuals of the exposure that was fitted last.
///
/// The variance of a sample is the supplied one (or 1), times a factor for its spaxel and band,
/// times a factor for its channel. Photon noise, sky lines, fringes and poor exposures are all
/// weighted by it, with no gain or read noise to know.
#[derive(Default)]
pub struct Residuals {
    tiles: Vec<Tile>,
    channel_precision: Vec<f32>,
    band: usize,
    pub(super) height: usize,
    pub(super) width: usize,
}

impl Residuals {
    /// Fits `model` to every spaxel.
    pub fn fit(
        &mut self,
        workers: &Workers,
        exposure: &Exposure,
        variance: Option<&Exposure>,
        model: &Model,
    ) -> Result<()> {
        let count = model.channels.len();
        let terms = model.analysis.len() / count.max(1);
        require(
            count >= 5
                && terms > 0
                && model.star.len() == count
                && model.synthesis.len() == terms * count.next_multiple_of(BLOCK)
                && model.band > 0
                && model.band.is_multiple_of(BLOCK),
            "the model of the starlight does not match the channels",
        )?;
        (self.height, self.width, self.band) = (exposure.shape[1], exposure.shape[2], model.band);
        self.tiles
            .resize_with(exposure.pixels().div_ceil(WIDTH), Tile::default);
        workers.each_with(
            self.tiles.chunks_mut(GROUP).enumerate(),
            Vec::new,
            |clean, (group, tiles)| {
                dispatch!(Level::new(), simd => {
                    load(simd, tiles, exposure, variance, model, group * GROUP * WIDTH);
                    for tile in tiles {
                        subtract_starlight(simd, tile, model, clean);
                        measure_noise(simd, tile, model.band);
                    }
                });
            },
        )?;
        // A few imagined typical samples steady the estimate in a small field.
        let mut scatter = vec![(8.0, 8.0); count];
        for tile in &self.tiles {
            for (total, own) in scatter.iter_mut().zip(&tile.scatter) {
                *total = (total.0 + own.0, total.1 + own.1);
            }
        }
        self.channel_precision = scatter
            .iter()
            .map(|(squares, count)| count / squares)
            .collect();
        Ok(())
    }

    /// The number of channels in use.
    pub fn channels(&self) -> usize {
        self.channel_precision.len()
    }

    /// The number of bands. The last takes the channels that are left over.
    pub fn bands(&self) -> usize {
        (self.channels() / self.band.max(1)).max(1)
    }

    pub(super) fn band_of(&self, channel: usize) -> usize {
        (channel / self.band).min(self.bands() - 1)
    }

    pub(super) fn tiles(&self) -> usize {
        self.tiles.len()
    }

    /// `(band, pixel)`: the starlight over the star's spectrum; NaN where nothing was measured.
    pub fn image(&self) -> Vec<f32> {
        let pixels = self.height * self.width;
        let mut image = Vec::with_capacity(self.bands() * pixels + WIDTH);
        for band in 0..self.bands() {
            for tile in &self.tiles {
                let (precision, light) = (&tile.precision[band], &tile.image[band]);
                image.extend(
                    Row::from_fn(|i| {
                        if precision[i] > 0.0 {
                            light[i]
                        } else {
                            f32::NAN
                        }
                    })
                    .0,
                );
            }
            image.truncate((band + 1) * pixels);
        }
        image
    }

    /// Hints that some channels of a tile will be weighted soon.
    #[inline(always)]
    pub(super) fn prefetch(&self, tile: usize, first: usize, channels: usize) {
        if let Some(tile) = self.tiles.get(tile) {
            prefetch(
                tile.residuals.as_ptr().wrapping_add(first).cast(),
                channels * size_of::<Row>(),
            );
        }
    }

    /// One channel of the 16 pixels from `first`, and its inverse variance. The weight is zero where
    /// a sample is missing or bad.
    #[inline(always)]
    pub(super) fn weighted<S: Simd>(
        &self,
        simd: S,
        first: usize,
        band: usize,
        channel: usize,
    ) -> (f32x16<S>, f32x16<S>) {
        let (own, half, zero) = (
            &self.tiles[first / WIDTH],
            first / 16 % 2,
            f32x16::splat(simd, 0.0),
        );
        let residual = own.residuals[channel].half(simd, half);
        let mut weight = own.precision[band].half(simd, half) * self.channel_precision[channel];
        if let Some(supplied) = own.supplied.get(channel) {
            weight *= supplied.half(simd, half);
        }
        let excess = residual * residual * weight;
        let mut good = excess.simd_le(CLIP);
        let large = excess.simd_gt(CLIP) & excess.is_finite();
        if large.any_true() {
            good |= mask32x16::from_bitmask(simd, self.shared(channel, first, large.to_bitmask()));
        }
        (
            residual.is_finite().select(residual, zero),
            good.select(weight, zero),
        )
    }

    fn residual(&self, channel: usize, pixel: usize) -> f32 {
        self.tiles[pixel / WIDTH].residuals[channel][pixel % WIDTH]
    }

    /// Those of the pixels in `bits`, counted from `first`, whose neighbours share their excess.
    ///
    /// Light from the sky, such as an emission line, spreads over the PSF. A hot pixel does not,
    /// though it may have a twin in a doubled row.
    #[cold]
    fn shared(&self, channel: usize, first: usize, bits: u64) -> u64 {
        let is_shared = |pixel: usize| {
            let (y, x, own) = (
                pixel / self.width,
                pixel % self.width,
                self.residual(channel, pixel),
            );
            let around = |at: usize, size: usize| at.saturating_sub(1)..size.min(at + 2);
            let block = around(y, self.height)
                .flat_map(|y| around(x, self.width).map(move |x| y * self.width + x));
            block
                .filter(|&other| self.residual(channel, other) / own > 0.25)
                .count()
                >= 5
        };
        (0..16)
            .filter(|&i| bits >> i & 1 == 1 && is_shared(first + i))
            .map(|i| 1 << i)
            .sum()
    }

    /// The `(index of the channel, pixel, residual)` of every bad sample.
    pub fn outliers(&self, workers: &Workers) -> Result<Vec<(usize, usize, f32)>> {
        let found = workers.map(
            0..self.tiles.len(),
            |tile| dispatch!(Level::new(), simd => outliers(simd, self, tile)),
        )?;
        Ok(found.concat())
    }
}

#[simd]
fn outliers<S: Simd>(simd: S, fitted: &Residuals, tile: usize) -> Vec<(usize, usize, f32)> {
    let mut found = Vec::new();
    for (band, channels) in bands(fitted.channels(), fitted.band).enumerate() {
        for channel in channels {
            for (half, first) in [(0, tile * WIDTH), (1, tile * WIDTH + 16)] {
                let (residual, weight) = fitted.weighted(simd, first, band, channel);
                let measured = fitted.tiles[tile].precision[band]
                    .half(simd, half)
                    .simd_gt(0.0);
                let bad = weight.simd_eq(0.0) & residual.simd_ne(0.0) & measured;
                if bad.any_true() {
                    found.extend(
                        (0..16)
                            .filter(|&i| bad.test(i))
                            .map(|i| (channel, first + i, residual[i])),
                    );
                }
            }
        }
    }
    found
}

fn bands(count: usize, band: usize) -> impl Iterator<Item = Range<usize>> {
    let bands = (count / band).max(1);
    (0..bands).map(move |index| {
        index * band..if index + 1 == bands {
            count
        } else {
            (index + 1) * band
        }
    })
}

#[simd]
fn load<S: Simd>(
    simd: S,
    tiles: &mut [Tile],
    exposure: &Exposure,
    variance: Option<&Exposure>,
    model: &Model,
    start: usize,
) {
    const AHEAD: usize = 16;
    let pixels = start..exposure.pixels().min(start + GROUP * WIDTH);
    let (mut values, mut variances) = ([Row([f32::NAN; WIDTH]); GROUP], [Row::ZERO; GROUP]);
    for tile in tiles.iter_mut() {
        tile.residuals.clear();
        tile.supplied.clear();
    }
    for (index, (&channel, &star)) in model.channels.iter().zip(model.star).enumerate() {
        if let Some(&later) = model.channels.get(index + AHEAD) {
            exposure.prefetch(later, pixels.clone());
        }
        exposure.read(
            simd,
            channel,
            pixels.clone(),
            bytemuck::cast_slice_mut(&mut values),
        );
        let scale = if star == 0.0 { f32::NAN } else { model.scale };
        if let Some(variance) = variance {
            variance.read(
                simd,
                channel,
                pixels.clone(),
                bytemuck::cast_slice_mut(&mut variances),
            );
            for ((tile, values), variances) in tiles.iter_mut().zip(&values).zip(&variances) {
                let inverse = Row::from_fn(|i| (variances[i] * model.scale * model.scale).recip());
                let usable = |i: usize| (inverse[i] > 0.0) & (inverse[i] < f32::INFINITY);
                tile.supplied
                    .push(Row::from_fn(|i| if usable(i) { inverse[i] } else { 0.0 }));
                tile.residuals.push(Row::from_fn(|i| {
                    if usable(i) {
                        values[i] * scale
                    } else {
                        f32::NAN
                    }
                }));
            }
        } else {
            for (tile, values) in tiles.iter_mut().zip(&values) {
                tile.residuals.push(Row::from_fn(|i| values[i] * scale));
            }
        }
    }
}

#[inline(always)]
fn median_of_five([a, b, c, d, e]: [f32; 5]) -> f32 {
    let low = |a: f32, b: f32| if a < b { a } else { b };
    let high = |a: f32, b: f32| if a > b { a } else { b };
    let (second, third) = (high(low(a, b), low(c, d)), low(high(a, b), high(c, d)));
    high(low(second, third), low(high(second, third), e))
}

/// Copies `data` with its gaps and spikes replaced by the running median, which least squares
/// would otherwise chase. Returns the most samples that one partly filled spaxel lacks.
#[inline(always)]
fn without_spikes(data: &[Row], model: &Model, clean: &mut [Row]) -> f32 {
    let ratio = |channel: usize, held: &Row| {
        let inverse = model.star[channel].recip();
        Row::from_fn(|i| {
            if data[channel][i].is_nan() {
                held[i]
            } else {
                data[channel][i] * inverse
            }
        })
    };
    let mut first = Row([f32::NAN; WIDTH]);
    for channel in 0..data.len() {
        let own = ratio(channel, &first);
        first = Row::from_fn(|i| if first[i].is_nan() { own[i] } else { first[i] });
        if first
            .0
            .iter()
            .fold(true, |all, value| all & !value.is_nan())
        {
            break;
        }
    }
    first = Row::from_fn(|i| if first[i].is_nan() { 0.0 } else { first[i] });
    // At the ends the window is mirrored, so that a spike there is still outvoted.
    let mut window = [
        ratio(3, &first),
        ratio(2, &first),
        ratio(0, &first),
        ratio(1, &first),
        first,
    ];
    let mut missing = Row::ZERO;
    for band in bands(data.len(), model.band) {
        let mut deviation = Row::ZERO;
        for channel in band.clone() {
            let ahead = if channel + 2 < data.len() {
                channel + 2
            } else {
                channel - 3
            };
            let [a, b, c, d, _] = window;
            let e = ratio(ahead, &d);
            window = [b, c, d, e, e];
            let (own, star) = (&data[channel], model.star[channel]);
            let median = Row::from_fn(|i| star * median_of_five([a[i], b[i], c[i], d[i], e[i]]));
            deviation = Row::from_fn(|i| {
                deviation[i]
                    + if own[i].is_nan() {
                        0.0
                    } else {
                        (own[i] - median[i]).abs()
                    }
            });
            missing = Row::from_fn(|i| missing[i] + f32::from(own[i].is_nan() & (star != 0.0)));
            clean[channel] = median;
        }
        // In Gaussian noise the mean deviation from this median is 0.7 sigma.
        let limit = Row::from_fn(|i| deviation[i] * (8.0 / band.len() as f32));
        for (clean, own) in clean[band.clone()].iter_mut().zip(&data[band]) {
            *clean = Row::from_fn(|i| {
                if (own[i] - clean[i]).abs() <= limit[i] {
                    own[i]
                } else {
                    clean[i]
                }
            });
        }
    }
    (0..WIDTH)
        .filter(|&i| first[i] != 0.0)
        .fold(0.0, |most, i| missing[i].max(most))
}

#[simd]
fn subtract_starlight<S: Simd>(simd: S, tile: &mut Tile, model: &Model, clean: &mut Vec<Row>) {
    let data = &mut tile.residuals[..];
    let (count, terms) = (data.len(), model.analysis.len() / data.len());
    clean.resize(count, Row::ZERO);
    let missing = without_spikes(data, model, clean);
    // Long gaps are refilled from the model until it no longer feels the first guess.
    let refits = if missing > 0.03 * count as f32 { 5 } else { 0 };
    let mut coefficients = vec![Row::ZERO; terms];
    tile.image.clear();
    for round in 0..=refits {
        coefficients.fill(Row::ZERO);
        for (rows, weights) in clean.chunks(64).zip(model.analysis.chunks(64 * terms)) {
            accumulate(simd, weights, rows, &mut coefficients);
        }
        for band in bands(count, model.band) {
            let mut light = Row::ZERO;
            for start in band.clone().step_by(BLOCK) {
                let mut fitted = [Row::ZERO; BLOCK];
                accumulate(
                    simd,
                    &model.synthesis[start * terms..][..terms * BLOCK],
                    &coefficients,
                    &mut fitted,
                );
                for (channel, fitted) in (start..count).zip(&fitted) {
                    let own = data[channel];
                    if round < refits {
                        clean[channel] = Row::from_fn(|i| {
                            if own[i].is_nan() {
                                fitted[i]
                            } else {
                                clean[channel][i]
                            }
                        });
                    } else {
                        data[channel] = Row::from_fn(|i| own[i] - fitted[i]);
                        light = Row::from_fn(|i| light[i] + fitted[i]);
                    }
                }
            }
            if round == refits {
                let star: f32 = model.star[band].iter().sum();
                tile.image.push(Row::from_fn(|i| light[i] / star));
            }
        }
    }
}

#[simd]
fn measure_noise<S: Simd>(simd: S, tile: &mut Tile, band: usize) {
    const FEWEST: f32 = 12.0;
    let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
    let (residuals, supplied) = (&tile.residuals[..], &tile.supplied[..]);
    tile.precision.clear();
    tile.scatter.clear();
    for band in bands(residuals.len(), band) {
        let mut precisions = Row::ZERO;
        for half in 0..2 {
            // The mean of the squares' bit patterns is close to their geometric mean, which is
            // 0.28 of their mean in Gaussian noise and which no outlier can pull far.
            let (mut logarithms, mut counts) = (zero, zero);
            for channel in band.clone() {
                let square = square(simd, residuals, supplied, channel, half);
                let present = square.simd_gt(0.0) & square.simd_lt(f32::INFINITY);
                logarithms += present.select(square.bitcast::<i32x16<S>>().to_float(), zero);
                counts += present.select(one, zero);
            }
            let typical: f32x16<S> = (logarithms / counts.max(1.0))
                .to_int::<i32x16<S>>()
                .bitcast();
            let limit = typical * (1.5 * CLIP / 0.28);
            let (mut sums, mut counts) = (zero, zero);
            for channel in band.clone() {
                let square = square(simd, residuals, supplied, channel, half);
                sums += square.simd_lt(limit).select(square, zero);
                counts += square.simd_lt(limit).select(one, zero);
            }
            let precision = (counts - 2.0) / sums;
            precisions.set_half(
                half,
                (counts.simd_ge(FEWEST) & precision.simd_lt(1e24)).select(precision, zero),
            );
        }
        for channel in band {
            let (mut sums, mut count) = (zero, 0);
            for half in 0..2 {
                let excess =
                    square(simd, residuals, supplied, channel, half) * precisions.half(simd, half);
                sums += excess.simd_gt(0.0).select(excess.min(CLIP), zero);
                count += excess.simd_gt(0.0).to_bitmask().count_ones();
            }
            tile.scatter.push((sums.reduce_sum(), count as f32));
        }
        tile.precision.push(precisions);
    }
}

/// Squared residuals, in supplied sigmas if there are any.
#[inline(always)]
fn square<S: Simd>(
    simd: S,
    residuals: &[Row],
    supplied: &[Row],
    channel: usize,
    half: usize,
) -> f32x16<S> {
    let residual = residuals[channel].half(simd, half);
    match supplied.get(channel) {
        Some(supplied) => residual * residual * supplied.half(simd, half),
        None => residual * residual,
    }
}
