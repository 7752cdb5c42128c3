//! Interpolation between the four nearest pixels. It needs no table of weights and no margin.

use fearless_simd::{f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{Motion, Shapes, covered, store_run};

/// Moves `images`, which hold no NaN, into `out`. Past its edge an image repeats its last pixel.
#[simd]
pub fn turn<S: Simd>(
    simd: S,
    images: &mut Vec<f32>,
    shapes: Shapes,
    motion: Motion,
    out: &mut [f32],
) {
    let ((height, width), (out_height, out_width)) = (shapes.input, shapes.output);
    let (pixels, planes) = (height * width, images.len() / (height * width));
    // The last pixel's neighbours are read too, with no weight.
    images.resize(planes * pixels + width + 1, 0.0);
    let backward = motion.reversed().mapping();
    let (origin, next) = (backward(0.0, 0.0), backward(1.0, 0.0));
    let lanes = f32x16::from_fn(simd, |lane| lane as f32);
    let steps = [0, 1].map(|axis| (next[axis] - origin[axis]) as f32);
    let mut sources = Vec::with_capacity(out_width.div_ceil(16));
    for y in 0..out_height {
        let (inside, first) = (covered(y, shapes, backward), backward(0.0, y as f64));
        sources.clear();
        for x in inside.clone().step_by(16) {
            let at = lanes + x as f32;
            let (column, across) = split(at.mul_add(steps[0], first[0] as f32), width);
            let (row, down) = split(at.mul_add(steps[1], first[1] as f32), height);
            let starts = (row * width as i32 + column).max(0).min(pixels as i32 - 1);
            sources.push((starts.to_array(), across, down));
        }
        for (plane, out) in out.chunks_exact_mut(out_height * out_width).enumerate() {
            let image = &images[plane * pixels..][..pixels + width + 1];
            let row = &mut out[y * out_width..][..out_width];
            row[..inside.start].fill(f32::NAN);
            for ((starts, across, down), x) in sources.iter().zip((inside.start..).step_by(16)) {
                // SAFETY: every start is below `pixels`, and `image` has `width + 1` values more.
                let (below, above) = unsafe {
                    (
                        between(image, starts, *across),
                        between(&image[width..], starts, *across),
                    )
                };
                store_run((above - below).mul_add(*down, below), &mut row[x..]);
            }
            row[inside.end..].fill(f32::NAN);
        }
    }
}

/// The pixel below each position on an axis, and the way on to the next.
#[inline(always)]
fn split<S: Simd>(at: f32x16<S>, size: usize) -> (i32x16<S>, f32x16<S>) {
    let at = at.max(0.0).min((size - 1) as f32);
    (at.floor().to_int(), at - at.floor())
}

/// The values `across` of the way from each start to the next pixel.
///
/// # Safety
///
/// Each start and its successor must index `image`. A check for each load would double the time.
#[inline(always)]
unsafe fn between<S: Simd>(image: &[f32], starts: &[i32; 16], across: f32x16<S>) -> f32x16<S> {
    let mut pairs = [[0.0_f32; 2]; 16];
    for (pair, &start) in pairs.iter_mut().zip(starts) {
        // SAFETY: the caller vouches for the starts.
        *pair = unsafe { *image.as_ptr().add(start as usize).cast() };
    }
    let (simd, (low, high)) = (across.simd, pairs.as_flattened().split_at(16));
    let (left, right) = f32x16::from_slice(simd, low).deinterleave(f32x16::from_slice(simd, high));
    (right - left).mul_add(across, left)
}
