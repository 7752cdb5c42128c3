//! Interpolation by a separable kernel of 4 or 8 taps.
//!
//! A vector holds the taps along x of `16 / TAPS` neighbouring output pixels.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::{f32x16, i32x16, prelude::*, u8x64};
use fearless_simd_macros::simd;

use super::{Motion, Shapes, covered, fill_missing, store_run};

const MARGIN: usize = 8;
const LANES: usize = 16;

/// For 4 and 8 taps: each lane's weight, as a polynomial in the offset, constant term first.
static POLYNOMIALS: LazyLock<[Vec<[f32; LANES]>; 2]> = LazyLock::new(|| {
    [4, 8].map(|taps| {
        let each: Vec<_> = (0..taps).map(|tap| polynomial(taps, tap)).collect();
        let power = |power: usize| std::array::from_fn(|lane| each[lane % taps][power] as f32);
        (0..=degree(taps)).map(power).collect()
    })
});

/// Exact for the cubic kernel, and to single precision for Lanczos.
const fn degree(taps: usize) -> usize {
    if taps == 8 { 9 } else { taps - 1 }
}

fn weight(taps: usize, tap: usize, offset: f64) -> f64 {
    let sinc = |x: f64| (PI * x).sin() / (PI * x);
    let kernel = |tap: usize| match (taps, (tap as f64 + 1.0 - (taps / 2) as f64 - offset).abs()) {
        (_, d) if d.fract() == 0.0 => f64::from(d == 0.0),
        // Keys' kernel with a = −0.75, as in OpenCV and so in VIP.
        (4, d) if d < 1.0 => (1.25 * d - 2.25) * d * d + 1.0,
        (4, d) => ((3.75 - 0.75 * d) * d - 6.0) * d + 3.0,
        (_, d) => sinc(d) * sinc(d / 4.0),
    };
    kernel(tap) / (0..taps).map(kernel).sum::<f64>()
}

/// The polynomial through a tap's weights at the Chebyshev points, by divided differences.
fn polynomial(taps: usize, tap: usize) -> Vec<f64> {
    let last = degree(taps);
    let nodes: Vec<f64> = (0..=last)
        .map(|i| 0.5 - 0.5 * (PI * i as f64 / last as f64).cos())
        .collect();
    let mut terms: Vec<f64> = nodes.iter().map(|&node| weight(taps, tap, node)).collect();
    for order in 1..=last {
        for i in (order..=last).rev() {
            terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order]);
        }
    }
    for order in (0..last).rev() {
        for i in order..last {
            terms[i] -= nodes[order] * terms[i + 1];
        }
    }
    terms
}

/// The shuffle that gives lane `i` the value of lane `source(i)`.
#[inline(always)]
fn shuffle<S: Simd>(simd: S, source: impl Fn(usize) -> usize) -> u8x64<S> {
    u8x64::from_fn(simd, |byte| (4 * source(byte / 4) + byte % 4) as u8)
}

/// Moves `images`, which hold no NaN, into `out`. Past its edge an image repeats its last pixel.
#[simd]
pub fn turn<S: Simd, const TAPS: usize>(
    simd: S,
    padded: &mut Vec<f32>,
    images: &[f32],
    shapes: Shapes,
    motion: Motion,
    out: &mut [f32],
) {
    let (height, width) = shapes.input;
    let stride = width + 2 * MARGIN;
    let plane_size = (height + 2 * MARGIN) * stride;
    padded.resize(images.len() / (height * width) * plane_size, 0.0);
    for (image, plane) in images
        .chunks_exact(height * width)
        .zip(padded.chunks_exact_mut(plane_size))
    {
        for (y, row) in plane.chunks_exact_mut(stride).enumerate() {
            let source = &image[y.saturating_sub(MARGIN).min(height - 1) * width..][..width];
            row[..MARGIN].fill(source[0]);
            row[MARGIN..][..width].copy_from_slice(source);
            row[MARGIN + width..][..MARGIN].fill(source[width - 1]);
        }
    }
    let polynomial = &POLYNOMIALS[TAPS.ilog2() as usize - 2][..=degree(TAPS)];
    let zero = f32x16::splat(simd, 0.0);
    let (mut spread, mut pick) = (
        [shuffle(simd, |lane| lane); TAPS],
        [shuffle(simd, |lane| lane); TAPS],
    );
    for i in 0..TAPS {
        spread[i] = shuffle(simd, |lane| (i * LANES + lane) / TAPS);
        pick[i] = shuffle(simd, |lane| lane / TAPS * TAPS + i);
    }
    let backward = motion.reversed().mapping();
    let (origin, next) = (backward(0.0, 0.0), backward(1.0, 0.0));
    let steps = [0, 1].map(|axis| {
        f32x16::from_fn(simd, |lane| {
            (lane as f64 * (next[axis] - origin[axis])) as f32
        })
    });
    let (out_height, out_width) = shapes.output;
    let last_start = plane_size - (TAPS - 1) * stride - TAPS;
    let mut sources = Vec::with_capacity(out_width.div_ceil(LANES));
    for (y, inside) in covered(shapes, backward).into_iter().enumerate() {
        // A row's taps are found once and then serve every plane.
        sources.clear();
        for x in inside.clone().step_by(LANES) {
            let first = backward(x as f64, y as f64);
            let (mut corner, mut weights) = ([i32x16::splat(simd, 0); 2], [[zero; TAPS]; 2]);
            for axis in 0..2 {
                let position = steps[axis] + (first[axis] - first[axis].floor()) as f32;
                let whole = position.floor();
                corner[axis] = (whole
                    + (first[axis].floor() + (MARGIN + 1 - TAPS / 2) as f64) as f32)
                    .to_int();
                for part in 0..TAPS {
                    let offset = (position - whole).swizzle_dyn(spread[part]);
                    for term in polynomial.iter().rev() {
                        weights[axis][part] =
                            weights[axis][part].mul_add(offset, f32x16::load_array_ref(simd, term));
                    }
                }
            }
            let starts = (corner[1] * stride as i32 + corner[0])
                .max(0)
                .min(last_start as i32);
            sources.push((starts.to_array(), weights));
        }
        for (plane, out) in padded
            .chunks_exact(plane_size)
            .zip(out.chunks_exact_mut(out_height * out_width))
        {
            let row = &mut out[y * out_width..];
            fill_missing(simd, row, 0..inside.start);
            for ((starts, [across, down]), x) in sources.iter().zip((inside.start..).step_by(LANES))
            {
                let mut terms = [zero; TAPS];
                for part in 0..TAPS {
                    let mut sum = zero;
                    for (tap, &pick) in pick.iter().enumerate() {
                        let mut values = [0.0; LANES];
                        for (run, &start) in values
                            .as_chunks_mut::<TAPS>()
                            .0
                            .iter_mut()
                            .zip(&starts[part * LANES / TAPS..])
                        {
                            // SAFETY: `start` is clamped to `0..=last_start`, which leaves `TAPS` rows
                            // of `TAPS` values in `plane`. A check for each load would double the time.
                            *run = unsafe {
                                *plane.as_ptr().add(start as usize + tap * stride).cast()
                            };
                        }
                        sum = f32x16::load_array(simd, values)
                            .mul_add(down[part].swizzle_dyn(pick), sum);
                    }
                    terms[part] = sum * across[part];
                }
                for round in 1..=TAPS.ilog2() {
                    for i in 0..TAPS >> round {
                        let (even, odd) = terms[2 * i].deinterleave(terms[2 * i + 1]);
                        terms[i] = even + odd;
                    }
                }
                store_run(terms[0], &mut row[x..]);
            }
            fill_missing(simd, row, inside.end..out_width);
        }
    }
}
