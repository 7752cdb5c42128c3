//! The small-sample S/N map of Mawet et al. (2014).

use std::f64::consts::TAU;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::aperture::Circle;
use crate::{Result, Workers, require};

/// With fewer, the ratio's tails swamp the map.
const FEWEST_NOISE_APERTURES: f64 = 5.0;
/// Apertures closer than this many FWHM to a known source do not measure the noise.
const SOURCE_REACH: f64 = 1.5;
/// Zeros around the frame, for apertures that overhang it and for whole-vector loads.
const MARGIN: usize = 10;

/// Where the star and known sources are, in pixels.
pub struct Geometry<'a> {
    /// The apertures' diameter.
    pub fwhm: f64,
    /// The star's `(x, y)`.
    pub center: (f64, f64),
    /// The `(x, y)` of each known source.
    pub sources: &'a [[f64; 2]],
}

struct Padded {
    values: Vec<f64>,
    width: usize,
    height: usize,
}

/// Writes the S/N of each pixel of `frame`, whose rows are `width` long, to `out`.
///
/// An aperture is left out if it touches a NaN or overhangs the frame by over half a pixel.
pub fn snr_map(
    workers: &Workers,
    frame: &[f64],
    width: usize,
    geometry: &Geometry,
    out: &mut [f64],
) -> Result<()> {
    require(
        width > 0 && geometry.fwhm >= 0.5,
        "fwhm must be at least half a pixel",
    )?;
    let (height, stride) = (frame.len() / width, width + 2 * MARGIN);
    if geometry.fwhm > (width.min(height) + 1) as f64 {
        out.fill(f64::NAN);
        return Ok(());
    }
    let mut values = vec![0.0; (height + 2 * MARGIN) * stride];
    for (row, padded) in frame
        .chunks_exact(width)
        .zip(values[MARGIN * stride + MARGIN..].chunks_mut(stride))
    {
        padded[..width].copy_from_slice(row);
    }
    let image = Padded {
        values,
        width,
        height,
    };
    workers.each_with(
        out.chunks_mut(width).enumerate(),
        || Circle::new(geometry.fwhm / 2.0),
        |circle, (y, row)| dispatch!(Level::new(), simd => snr_row(simd, &image, geometry, circle, y, row)),
    )
}

#[simd]
fn snr_row<S: Simd>(
    simd: S,
    image: &Padded,
    geometry: &Geometry,
    circle: &mut Circle,
    y: usize,
    row: &mut [f64],
) {
    let (radius, (star_x, star_y)) = (geometry.fwhm / 2.0, geometry.center);
    let reach = (SOURCE_REACH * geometry.fwhm).powi(2);
    for (x, snr) in row.iter_mut().enumerate() {
        *snr = f64::NAN;
        let (mut dx, mut dy) = (x as f64 - star_x, y as f64 - star_y);
        let separation = (dx * dx + dy * dy).sqrt();
        let step = 2.0 * (radius / separation).asin();
        let signal = aperture_sum(simd, image, circle, radius, x as f64, y as f64);
        if !(separation >= geometry.fwhm && signal.is_finite()) {
            continue;
        }
        let (sine, cosine) = step.sin_cos();
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
        // At exactly one FWHM, rounding leaves room for only four others, as it does in VIP.
        let others = (TAU / step).floor() - 1.0;
        for _ in 0..others as usize {
            (dx, dy) = (cosine * dx + sine * dy, cosine * dy - sine * dx);
            let (x, y) = (star_x + dx, star_y + dy);
            if geometry
                .sources
                .iter()
                .any(|[sx, sy]| (x - sx).powi(2) + (y - sy).powi(2) < reach)
            {
                continue;
            }
            let flux = aperture_sum(simd, image, circle, radius, x, y);
            if flux.is_finite() {
                count += 1.0;
                let offset = flux - mean;
                mean += offset / count;
                squares += offset * (flux - mean);
            }
        }
        if count >= FEWEST_NOISE_APERTURES.min(others) && squares > 0.0 {
            *snr = (signal - mean) / (squares / (count - 1.0) * (1.0 + 1.0 / count)).sqrt();
        }
    }
}

#[inline(always)]
fn aperture_sum<S: Simd>(
    simd: S,
    image: &Padded,
    circle: &mut Circle,
    radius: f64,
    x: f64,
    y: f64,
) -> f64 {
    let fits = |center: f64, size: usize| center - radius >= -1.0 && center + radius <= size as f64;
    if !(fits(x, image.width) && fits(y, image.height)) {
        return f64::NAN;
    }
    circle.place(simd, x, y);
    let stride = image.width + 2 * MARGIN;
    let (left, bottom) = circle.corner();
    let start = MARGIN.wrapping_add_signed(bottom) * stride + MARGIN.wrapping_add_signed(left);
    let mut sum = f64x8::splat(simd, 0.0);
    for (row, weights) in circle.rows().enumerate() {
        let values = &image.values[start + row * stride..][..weights.len()];
        for (weights, values) in weights.chunks_exact(8).zip(values.chunks_exact(8)) {
            let weights = f64x8::from_slice(simd, weights);
            let added = weights.mul_add(f64x8::from_slice(simd, values), sum);
            sum = weights.simd_gt(0.0).select(added, sum);
        }
    }
    sum.reduce_sum()
}
