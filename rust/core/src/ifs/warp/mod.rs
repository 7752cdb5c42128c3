//! Turning and shifting images, by Fourier shears or by interpolation.

mod bilinear;
mod fourier;
mod holes;
mod interpolate;

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use ndarray::{ArrayViewMut4, Axis};

use super::exposure::Exposure;
use crate::{Result, Workers, require};

/// The most planes that share one item of work, and so one set of weights or phases.
const PLANES: usize = 12;

/// How values between pixels are found.
#[derive(Clone, Copy)]
pub enum Method {
    /// Three shears in Fourier space.
    Fourier,
    /// A Lanczos window of 8 × 8 pixels.
    Lanczos4,
    /// Keys' cubic convolution.
    Bicubic,
    /// The four nearest pixels.
    Bilinear,
}

/// Turns an image anticlockwise (with y up) about `from`, and puts that point at `to`.
#[derive(Clone, Copy)]
pub struct Motion {
    /// In degrees.
    pub angle: f64,
    /// `(x, y)` in the input.
    pub from: [f64; 2],
    /// `(x, y)` in the output.
    pub to: [f64; 2],
}

impl Motion {
    /// Whole quarter turns, and the rest of the angle in radians, between ±45°.
    fn quarters(self) -> (usize, f64) {
        let angle = self.angle.rem_euclid(360.0);
        let quarters = (angle / 90.0).round();
        (
            quarters as usize % 4,
            (angle - 90.0 * quarters).to_radians(),
        )
    }

    /// The motion that undoes this one.
    pub fn reversed(self) -> Self {
        Self {
            angle: -self.angle,
            from: self.to,
            to: self.from,
        }
    }

    /// The function that takes an input position to the output. Quarter turns are exact.
    pub fn mapping(self) -> impl Fn(f64, f64) -> [f64; 2] + Copy {
        let (quarters, rest) = self.quarters();
        let (sine, cosine) =
            (0..quarters).fold(rest.sin_cos(), |(sine, cosine), _| (cosine, -sine));
        move |x, y| {
            let (dx, dy) = (x - self.from[0], y - self.from[1]);
            [
                self.to[0] + cosine * dx - sine * dy,
                self.to[1] + sine * dx + cosine * dy,
            ]
        }
    }
}

/// The `(height, width)` of the input and of the output.
#[derive(Clone, Copy)]
struct Shapes {
    input: (usize, usize),
    output: (usize, usize),
}

#[inline(always)]
fn is_on([x, y]: [f64; 2], (height, width): (usize, usize)) -> bool {
    let (x, y) = (x + 0.5, y + 0.5);
    (x >= 0.0) & (y >= 0.0) & (x < width as f64) & (y < height as f64)
}

/// The index of the pixel that holds a position, if it is on the image.
#[inline(always)]
fn pixel_at([x, y]: [f64; 2], shape: (usize, usize)) -> Option<usize> {
    is_on([x, y], shape).then(|| (y + 0.5) as u32 as usize * shape.1 + (x + 0.5) as u32 as usize)
}

/// For each row of the output, the pixels that come from inside the input.
#[inline(always)]
fn covered(shapes: Shapes, backward: impl Fn(f64, f64) -> [f64; 2]) -> Vec<Range<usize>> {
    let (height, width) = shapes.input;
    let (origin, next) = (backward(0.0, 0.0), backward(1.0, 0.0));
    let (mut starts, mut ends) = (
        vec![0.0; shapes.output.0],
        vec![shapes.output.1 as f64; shapes.output.0],
    );
    for (axis, size) in [width, height].into_iter().enumerate() {
        let inverse = (next[axis] - origin[axis]).recip();
        for ((start, end), y) in starts.iter_mut().zip(&mut ends).zip(0..i32::MAX) {
            let from_edge = backward(0.0, y.into())[axis] + 0.5;
            let (a, b) = (-from_edge * inverse, (size as f64 - from_edge) * inverse);
            if inverse.abs() < 1e6 {
                (*start, *end) = (a.min(b).max(*start), a.max(b).min(*end));
            }
        }
    }
    // Those limits are made a little generous, and the exact test settles the ends.
    let mut rows = Vec::with_capacity(starts.len());
    for ((start, end), y) in starts.into_iter().zip(ends).zip(0..i32::MAX) {
        let inside = |&x: &u32| is_on(backward(x.into(), y.into()), shapes.input);
        let (start, end) = (
            (start + 0.99) as u32,
            ((end + 1.01) as u32).min(shapes.output.1 as u32),
        );
        let start = (start..end).find(inside).unwrap_or(end);
        let end = (start..end).rfind(inside).map_or(start, |last| last + 1);
        rows.push(start as usize..end as usize);
    }
    rows
}

/// Writes NaN to part of a row. Like `store_run`, it may spill into what is written later.
#[inline(always)]
fn fill_missing<S: Simd>(simd: S, rest: &mut [f32], part: Range<usize>) {
    for x in part.step_by(16) {
        store_run(f32x16::splat(simd, f32::NAN), &mut rest[x..]);
    }
}

/// Writes as many of sixteen values as the rest of an image holds.
#[inline(always)]
fn store_run<S: Simd>(values: f32x16<S>, rest: &mut [f32]) {
    match rest.first_chunk_mut() {
        Some(whole) => values.store_array(whole),
        None => rest.copy_from_slice(&values.as_slice()[..rest.len()]),
    }
}

/// Moves every plane of each exposure by that exposure's motion, into `(time, plane, y, x)`.
///
/// A pixel of the output is NaN if it comes from outside the input, or from a NaN.
pub fn warp(
    workers: &Workers,
    exposures: &[Exposure],
    motions: &[Motion],
    method: Method,
    mut out: ArrayViewMut4<f32>,
) -> Result<()> {
    let (_, planes, height, width) = out.dim();
    let (Some(first), false) = (exposures.first(), out.is_empty()) else {
        return Ok(());
    };
    let shapes = Shapes {
        input: (first.shape[1], first.shape[2]),
        output: (height, width),
    };
    let limit = 20.0
        * [height, width, first.shape[1], first.shape[2], 50]
            .into_iter()
            .fold(0, usize::max) as f64;
    require(
        motions.iter().all(|motion| motion.angle.is_finite()),
        "angles must be finite, but holds NaN or infinity",
    )?;
    let is_near = |motion: &Motion| {
        motion
            .from
            .iter()
            .chain(&motion.to)
            .all(|at| at.abs() < limit)
    };
    require(
        motions.iter().all(is_near),
        "the centre is more than 20 frame widths away",
    )?;
    let most = (PLANES * 20_000 / first.pixels()).clamp(2, PLANES);
    let group = planes.div_ceil(planes.div_ceil(most)).next_multiple_of(2);
    let mut items = Vec::new();
    for ((exposure, &motion), planes) in exposures.iter().zip(motions).zip(out.outer_iter_mut()) {
        let groups = planes.into_axis_chunks_iter_mut(Axis(0), group).enumerate();
        items.extend(groups.filter_map(|(index, planes)| {
            Some((exposure, motion, index * group, planes.into_slice()?))
        }));
    }
    let scratch = || (Vec::new(), holes::Holes::default(), None, Vec::new());
    workers.each_with(items.into_iter(), scratch, |(images, holes, shears, padded), (exposure, motion, start, out)| {
        let pixels = exposure.pixels();
        images.resize(out.len() / (height * width) * pixels, 0.0);
        dispatch!(Level::new(), simd => {
            for (plane, image) in (start..).zip(images.chunks_exact_mut(pixels)) {
                exposure.read(simd, plane, 0..pixels, image);
            }
            holes.fill(simd, images, shapes, motion);
            match method {
                Method::Fourier => fourier::turn(simd, shears.get_or_insert_default(), images, shapes, motion, out),
                Method::Lanczos4 => interpolate::turn::<_, 8>(simd, padded, images, shapes, motion, out),
                Method::Bicubic => interpolate::turn::<_, 4>(simd, padded, images, shapes, motion, out),
                Method::Bilinear => bilinear::turn(simd, padded, images, shapes, motion, out),
            }
        });
        holes.restore(out, height * width);
    })
}
