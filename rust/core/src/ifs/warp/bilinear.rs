//! Interpolation between the four nearest pixels. It needs no table of weights and no margin.

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::{Motion, Shapes, covered, fill_missing, store_run};

/// Moves `images`, which hold no NaN, into `out`. Past its edge an image repeats its last pixel.
#[simd]
pub fn turn<S: Simd>(
    simd: S,
    paired: &mut Vec<f32>,
    images: &[f32],
    shapes: Shapes,
    motion: Motion,
    out: &mut [f32],
) {
    let ((height, width), (out_height, out_width)) = (shapes.input, shapes.output);
    let pixels = height * width;
    // With each pixel stored beside the one above it, one load fetches all four neighbours.
    paired.resize(2 * images.len() + 2, 0.0);
    let pairs = paired.as_chunks_mut::<2>().0;
    for (image, pairs) in images.chunks_exact(pixels).zip(pairs.chunks_mut(pixels)) {
        let (lower, last) = pairs.split_at_mut(pixels - width);
        for ((pair, &below), &above) in lower.iter_mut().zip(image).zip(&image[width..]) {
            *pair = [below, above];
        }
        for (pair, &value) in last.iter_mut().zip(&image[pixels - width..]) {
            *pair = [value; 2];
        }
    }
    let backward = motion.reversed().mapping();
    let (origin, next) = (backward(0.0, 0.0), backward(1.0, 0.0));
    let lanes = f32x16::from_fn(simd, |lane| lane as f32);
    let steps = [0, 1].map(|axis| (next[axis] - origin[axis]) as f32);
    let mut sources = Vec::with_capacity(out_width.div_ceil(16));
    for (inside, y) in covered(shapes, backward).into_iter().zip(0..i32::MAX) {
        let (first, mut at) = (backward(0.0, y.into()), lanes + inside.start as i32 as f32);
        sources.clear();
        for _ in 0..inside.len().div_ceil(16) {
            let (column, across) = split(at.mul_add(steps[0], first[0] as f32), width);
            let (row, down) = split(at.mul_add(steps[1], first[1] as f32), height);
            let starts = (row * width as u32 + column).min(pixels as u32 - 1);
            sources.push((starts.to_array(), across, down));
            at += 16.0;
        }
        for (plane, out) in out.chunks_exact_mut(out_height * out_width).enumerate() {
            let image = &pairs[plane * pixels..][..pixels + 1];
            let row = &mut out[y as usize * out_width..];
            fill_missing(simd, row, 0..inside.start);
            for ((starts, across, down), x) in sources.iter().zip((inside.start..).step_by(16)) {
                // SAFETY: every start is below `pixels`, and `image` has one pair more.
                let [a, b, c, d] = unsafe { neighbours(simd, image, starts) };
                let (below, above) = ((c - a).mul_add(*across, a), (d - b).mul_add(*across, b));
                store_run((above - below).mul_add(*down, below), &mut row[x..]);
            }
            fill_missing(simd, row, inside.end..out_width);
        }
    }
}

/// The pixel below each position on an axis, and the way on to the next.
#[inline(always)]
fn split<S: Simd>(at: f32x16<S>, size: usize) -> (u32x16<S>, f32x16<S>) {
    let at = at.max(0.0).min((size - 1) as f32);
    (at.to_int::<i32x16<S>>().bitcast(), at - at.floor())
}

/// The two values of the pair at each start, and the two of the next pair.
///
/// # Safety
///
/// Each start and its successor must index `pairs`. A check for each load would double the time.
#[inline(always)]
unsafe fn neighbours<S: Simd>(simd: S, pairs: &[[f32; 2]], starts: &[u32; 16]) -> [f32x16<S>; 4] {
    let mut fours = [[0.0_f32; 4]; 16];
    for (four, &start) in fours.iter_mut().zip(starts) {
        // SAFETY: the caller vouches for the starts.
        *four = unsafe { *pairs.as_ptr().add(start as usize).cast() };
    }
    let quarter =
        |index: usize| f32x16::from_slice(simd, &fours.as_flattened()[16 * index..][..16]);
    let (low, high) = (
        quarter(0).deinterleave(quarter(1)),
        quarter(2).deinterleave(quarter(3)),
    );
    let ((a, c), (b, d)) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
    [a, b, c, d]
}
