//! Centroids, sky levels and exact aperture sums of one star in many frames.

use std::f64::consts::PI;

use fearless_simd::{Level, dispatch, f32x16, f64x8, prelude::*};
use ndarray::{ArrayView3, ArrayViewMut1, ArrayViewMut2, Axis};

use super::centroid::{Centroid, RING_REACH};
use super::frame::{Frame, LANES, lane_numbers};
use super::sample::Sample;
use crate::aperture::Circle;
use crate::{Error, Result, Workers, require};

/// The names of the rows of [`Measurements::values`].
pub const QUANTITIES: [&str; 13] = [
    "flux",
    "flux_error",
    "x",
    "y",
    "x_error",
    "y_error",
    "x_fwhm",
    "y_fwhm",
    "noise_pixels",
    "background",
    "sky",
    "sky_scatter",
    "sky_error",
];
/// The side of the square of pixels that is kept from each frame.
pub const STAMP: usize = 5;
/// The largest radius of an aperture or an annulus, in pixels.
pub const LARGEST_RADIUS: f64 = 100.0;

const FRAMES_PER_ITEM: usize = 64;
const MOST_SKY_CLIPS: usize = 6;
const SETTLED_SHARE: f64 = 0.02;

/// How to measure each frame.
pub struct Settings {
    /// The apertures, from the smallest to the largest.
    pub radii: Vec<f64>,
    /// Which of them gives `flux`.
    pub main: usize,
    /// The inner and outer radius of the sky. Without it, the sky is zero.
    pub annulus: Option<[f64; 2]>,
    /// In the frames' unit, which is electrons.
    pub read_noise: f64,
    /// Whether apertures follow the centroid, or stay on the given positions.
    pub recenter: bool,
}

/// Where the results go. Whatever cannot be measured is NaN.
pub struct Measurements<'a> {
    /// `(quantity, frame)`.
    pub values: ArrayViewMut2<'a, f64>,
    /// `(frame, radius)`.
    pub fluxes: &'a mut [f64],
    /// `(frame, y, x)`: the pixels around the given position, less the sky.
    pub stamps: &'a mut [f32],
}

#[derive(Clone, Copy)]
struct Sky {
    level: f64,
    scatter: f64,
    error: f64,
}

impl Sky {
    const fn uniform(value: f64) -> Self {
        Self {
            level: value,
            scatter: value,
            error: value,
        }
    }

    #[inline(always)]
    fn in_annulus<S: Simd>(
        simd: S,
        frame: Frame,
        [x, y]: [f64; 2],
        [inner, outer]: [f64; 2],
        sample: &mut Sample,
    ) -> Self {
        sample.clear();
        let (left, right) = ((x - outer).ceil() as isize, (x + outer).floor() as isize);
        for start in (left..right + 1).step_by(LANES) {
            let dx = lane_numbers(simd) + (start as f64 - x) as f32;
            for row in (y - outer).ceil() as isize..(y + outer).floor() as isize + 1 {
                let (pixels, finite) = frame.run(simd, start, row);
                let square = dx.mul_add(dx, (row as f64 - y).powi(2) as f32);
                let inside =
                    square.simd_ge((inner * inner) as f32) & square.simd_le((outer * outer) as f32);
                sample.push(pixels, finite & inside);
            }
        }
        let Some((mut kept, mut median)) = sample.finish(simd) else {
            return Self::uniform(f64::NAN);
        };
        for clips in 1..=MOST_SKY_CLIPS {
            let before = kept.count;
            kept = sample.clip(simd, &kept, median);
            let settled = (before - kept.count) as f64 <= SETTLED_SHARE * before as f64;
            if settled || clips == MOST_SKY_CLIPS {
                break;
            }
            median = sample.median(simd, &kept, median);
        }
        Self {
            level: kept.mean,
            scatter: kept.deviation,
            error: kept.deviation / (kept.count as f64).sqrt(),
        }
    }
}

/// The pixels under the largest aperture, in double precision and with NaN for any that is missing.
#[derive(Default)]
struct Window {
    corner: (isize, isize),
    stride: usize,
    pixels: Vec<f64>,
}

impl Window {
    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, frame: Frame, largest: &Circle) {
        (self.corner, self.stride) = (largest.corner(), largest.size().next_multiple_of(LANES));
        // The empty rim of a smaller circle's square may reach past the largest's.
        self.pixels.resize((largest.size() + 2) * self.stride, 0.0);
        let rows = self
            .pixels
            .chunks_exact_mut(self.stride)
            .take(largest.size());
        for (y, row) in (self.corner.1..).zip(rows) {
            for (x, run) in (self.corner.0..)
                .step_by(LANES)
                .zip(row.as_chunks_mut::<LANES>().0)
            {
                let (pixels, finite) = frame.run(simd, x, y);
                let (low, high) = finite.select(pixels, f32x16::splat(simd, f32::NAN)).widen();
                low.store_slice(&mut run[..8]);
                high.store_slice(&mut run[8..]);
            }
        }
    }

    /// The weighted sum of the pixels under a circle; NaN if it touches a missing one.
    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, circle: &Circle) -> f64 {
        let (left, bottom) = circle.corner();
        let first =
            (bottom - self.corner.1) as usize * self.stride + (left - self.corner.0) as usize;
        let zero = f64x8::splat(simd, 0.0);
        let mut sum = zero;
        for (start, weights) in (first..).step_by(self.stride).zip(circle.rows()) {
            let pixels = self.pixels[start..][..weights.len()].as_chunks::<8>().0;
            for (weights, pixels) in weights.as_chunks::<8>().0.iter().zip(pixels) {
                let weights = f64x8::load_array_ref(simd, weights);
                let products = weights * f64x8::load_array_ref(simd, pixels);
                sum += weights.simd_gt(0.0).select(products, zero);
            }
        }
        sum.reduce_sum()
    }
}

struct Photometer<'a> {
    settings: &'a Settings,
    circles: Vec<Circle>,
    sample: Sample,
    window: Window,
}

impl Photometer<'_> {
    #[inline(always)]
    fn measure<S: Simd>(
        &mut self,
        simd: S,
        frame: Frame,
        given: [f64; 2],
        mut values: ArrayViewMut1<f64>,
        fluxes: &mut [f64],
        stamp: &mut [f32],
    ) {
        let settings = self.settings;
        let start = given.map(|value| (value + 0.5).floor() as isize);
        let found = Centroid::find(simd, frame, start, settings.read_noise, &mut self.sample);
        let mut star = found.unwrap_or(Centroid::UNKNOWN);
        if !settings.recenter {
            star.position = given;
        }
        let [x, y] = star.position;
        let mut sky = Sky::uniform(f64::NAN);
        fluxes.fill(f64::NAN);
        if x.is_finite() {
            sky = match settings.annulus {
                Some(radii) => Sky::in_annulus(simd, frame, [x, y], radii, &mut self.sample),
                None => Sky::uniform(0.0),
            };
            for (index, circle) in self.circles.iter_mut().rev().enumerate() {
                circle.place(simd, x, y);
                if index == 0 {
                    self.window.load(simd, frame, circle);
                }
            }
            for ((circle, radius), flux) in
                self.circles.iter().zip(&settings.radii).zip(&mut *fluxes)
            {
                *flux = self.window.sum(simd, circle) - PI * radius * radius * sky.level;
            }
        }
        let corner = start.map(|value| value - STAMP as isize / 2);
        for (y, row) in (corner[1]..).zip(stamp.chunks_exact_mut(STAMP)) {
            let (pixels, finite) = frame.run(simd, corner[0], y);
            let less_sky = finite.select(pixels - sky.level as f32, f32x16::splat(simd, f32::NAN));
            row.copy_from_slice(&less_sky.as_slice()[..STAMP]);
        }
        let (flux, area) = (
            fluxes[settings.main],
            PI * settings.radii[settings.main].powi(2),
        );
        let photons = if flux < 0.0 { 0.0 } else { flux };
        let variance = area * sky.scatter.powi(2) + photons + (area * sky.error).powi(2);
        let measured: [f64; QUANTITIES.len()] = [
            flux,
            variance.sqrt(),
            x,
            y,
            star.error[0],
            star.error[1],
            star.fwhm[0],
            star.fwhm[1],
            star.noise_pixels,
            star.background,
            sky.level,
            sky.scatter,
            sky.error,
        ];
        values
            .iter_mut()
            .zip(measured)
            .for_each(|(slot, value)| *slot = value);
    }
}

/// Measures the star that lies near `positions[i]`, an `[x, y]`, in each of the C-ordered `frames`.
pub fn measure(
    workers: &Workers,
    frames: ArrayView3<f32>,
    positions: &[[f64; 2]],
    settings: &Settings,
    mut result: Measurements,
) -> Result<()> {
    let (count, height, width) = frames.dim();
    let pixels = (frames.to_slice()).ok_or(Error::Input("frames must be in C order".into()))?;
    let mut radii = settings
        .radii
        .iter()
        .chain(settings.annulus.iter().flatten());
    require(positions.len() == count, "each frame needs one position")?;
    require(
        positions
            .as_flattened()
            .iter()
            .all(|value| value.abs() < 1e6),
        "a position is not finite, or is far off the frames",
    )?;
    if !(settings.main < settings.radii.len() && radii.all(|&r| r > 0.0 && r <= LARGEST_RADIUS)) {
        let limits = format!("a radius must be above 0 and at most {LARGEST_RADIUS} pixels");
        return Err(Error::Input(limits));
    }
    require(settings.radii.is_sorted(), "the radii must rise")?;
    let apertures = settings.radii.len();
    require(
        result.values.dim() == (QUANTITIES.len(), count)
            && result.fluxes.len() == count * apertures
            && result.stamps.len() == count * STAMP * STAMP,
        "the results do not match the frames",
    )?;
    let frame = |index: usize| Frame {
        pixels: &pixels[index * height * width..][..height * width],
        width: width as isize,
        height: height as isize,
    };
    let items = (result.values.axis_chunks_iter_mut(Axis(1), FRAMES_PER_ITEM))
        .zip(result.fluxes.chunks_mut(FRAMES_PER_ITEM * apertures))
        .zip(result.stamps.chunks_mut(FRAMES_PER_ITEM * STAMP * STAMP))
        .enumerate();
    let photometer = || Photometer {
        settings,
        circles: settings.radii.iter().map(|&r| Circle::new(r)).collect(),
        sample: Sample::default(),
        window: Window::default(),
    };
    workers.each_with(
        items,
        photometer,
        |photometer, (item, ((mut values, fluxes), stamps))| {
            let outputs = fluxes
                .chunks_mut(apertures)
                .zip(stamps.chunks_mut(STAMP * STAMP));
            for (offset, (fluxes, stamp)) in outputs.enumerate() {
                let index = item * FRAMES_PER_ITEM + offset;
                if let Some(&next) = positions.get(index + 1) {
                    frame(index + 1).prefetch_around(next, RING_REACH);
                }
                let (frame, values) = (frame(index), values.column_mut(offset));
                dispatch!(Level::new(), simd => {
                    photometer.measure(simd, frame, positions[index], values, fluxes, stamp)
                });
            }
        },
    )
}
