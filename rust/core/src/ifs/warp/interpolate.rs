//! Interpolation by a separable kernel of 2, 4 or 8 taps.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::{f32x8, prelude::*};
use fearless_simd_macros::simd;

use super::{Motion, Shapes};

const MARGIN: usize = 8;
/// Tabulated offsets in a pixel. Interpolating between them is exact to single precision.
const STEPS: usize = 1024;

/// The weights of each tap at each offset, for 2, 4 and 8 taps.
static TABLES: LazyLock<[Vec<[f32; 8]>; 3]> = LazyLock::new(|| {
    let sinc = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (PI * x).sin() / (PI * x)
        }
    };
    let kernel = |taps: usize, d: f64| match taps {
        2 => 1.0 - d,
        4 if d < 1.0 => (1.5 * d - 2.5) * d * d + 1.0,
        4 => ((2.5 - 0.5 * d) * d - 4.0) * d + 2.0,
        _ if d > 0.0 && d.fract() == 0.0 => 0.0,
        _ => sinc(d) * sinc(d / 4.0),
    };
    [2, 4, 8].map(|taps| {
        let row = |step: usize| {
            let position = (taps / 2 - 1) as f64 + step as f64 / STEPS as f64;
            let raw: Vec<f64> = (0..taps)
                .map(|tap| kernel(taps, (tap as f64 - position).abs()))
                .collect();
            let total: f64 = raw.iter().sum();
            std::array::from_fn(|tap| raw.get(tap).map_or(0.0, |weight| (weight / total) as f32))
        };
        (0..=STEPS).map(row).collect()
    })
});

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
            row[MARGIN + width..].fill(source[width - 1]);
        }
    }
    let table = &TABLES[TAPS.ilog2() as usize - 1];
    let backward = motion.reversed().mapping();
    let (out_height, out_width) = shapes.output;
    // A row's taps are found once and then serve every plane.
    let mut taps = Vec::with_capacity(out_width);
    for y in 0..out_height {
        taps.clear();
        let mut first = out_width;
        for x in 0..out_width {
            let source = backward(x as f64, y as f64);
            if super::pixel_at(source, shapes.input).is_some() {
                first = first.min(x);
                let (column, across) = weights::<S, TAPS>(simd, table, source[0]);
                let (row, down) = weights::<S, TAPS>(simd, table, source[1]);
                taps.push((row * stride + column, across, down.to_array()));
            }
        }
        for (plane, out) in padded
            .chunks_exact(plane_size)
            .zip(out.chunks_exact_mut(out_height * out_width))
        {
            let row = &mut out[y * out_width..][..out_width];
            row[..first].fill(f32::NAN);
            row[first + taps.len()..].fill(f32::NAN);
            for (taps, out) in taps
                .chunks(8)
                .zip(row[first..first + taps.len()].chunks_mut(8))
            {
                let mut terms = [f32x8::splat(simd, 0.0); 8];
                for (term, (start, across, down)) in terms.iter_mut().zip(taps) {
                    let window = &plane[*start..][..(TAPS - 1) * stride + 8];
                    let mut sum = f32x8::from_slice(simd, &window[..8]) * down[0];
                    for (tap, &weight) in down[..TAPS].iter().enumerate().skip(1) {
                        sum = f32x8::from_slice(simd, &window[tap * stride..][..8])
                            .mul_add(weight, sum);
                    }
                    *term = sum * *across;
                }
                let sums = sum_each(terms);
                match out.first_chunk_mut() {
                    Some(whole) => sums.store_array(whole),
                    None => out.copy_from_slice(&sums.as_slice()[..taps.len()]),
                }
            }
        }
    }
}

/// The first tap's index in a padded image, and the weights.
#[inline(always)]
fn weights<S: Simd, const TAPS: usize>(
    simd: S,
    table: &[[f32; 8]],
    position: f64,
) -> (usize, f32x8<S>) {
    let fine = (position + (MARGIN + 1 - TAPS / 2) as f64) * STEPS as f64;
    let whole = fine as i64 as usize;
    let low = f32x8::load_array(simd, table[whole % STEPS]);
    let high = f32x8::load_array(simd, table[whole % STEPS + 1]);
    (
        whole / STEPS,
        (high - low).mul_add((fine - fine.floor()) as f32, low),
    )
}

/// Lane `i` of the result is the sum of the lanes of `vectors[i]`.
#[inline(always)]
fn sum_each<S: Simd>(v: [f32x8<S>; 8]) -> f32x8<S> {
    let pair = |a: f32x8<S>, b: f32x8<S>| a.unzip_low(b) + a.unzip_high(b);
    pair(
        pair(pair(v[0], v[1]), pair(v[2], v[3])),
        pair(pair(v[4], v[5]), pair(v[6], v[7])),
    )
}
