//! Changing a star's brightness in its pixels.

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::ArrayView3;

use super::centroid::ring_median;
use super::frame::Frame;
use super::sample::Sample;
use crate::{Error, Result, Workers, require};

#[inline(always)]
fn scale<S: Simd>(
    simd: S,
    frame: Frame,
    center: [isize; 2],
    factor: f64,
    sample: &mut Sample,
    out: &mut [f32],
) {
    let background = f64::from(ring_median(simd, frame, center, sample).unwrap_or(0.0));
    for (slot, &pixel) in out.iter_mut().zip(frame.pixels) {
        *slot = (background + (f64::from(pixel) - background) * factor) as f32;
    }
}

/// Fills `out` with the C-ordered `frames`, each with its light above the background times its
/// factor. The background is that of the centroid's ring around the frame's `[x, y]`.
pub fn scale_light(
    workers: &Workers,
    frames: ArrayView3<f32>,
    positions: &[[f64; 2]],
    factors: &[f64],
    out: &mut [f32],
) -> Result<()> {
    let (count, height, width) = frames.dim();
    let pixels = (frames.to_slice()).ok_or(Error::Input("frames must be in C order".into()))?;
    require(
        positions.len() == count && factors.len() == count && out.len() == pixels.len(),
        "each frame needs one position and one factor",
    )?;
    let area = (height * width).max(1);
    let batch = 65_536_usize.div_ceil(area);
    let items = out.chunks_mut(batch * area).enumerate();
    workers.each_with(items, Sample::default, |sample, (item, out)| {
        for (index, out) in (item * batch..).zip(out.chunks_mut(area)) {
            let frame = Frame {
                pixels: &pixels[index * area..][..area],
                width: width as isize,
                height: height as isize,
            };
            let center = positions[index].map(|value| (value + 0.5).floor() as i32 as isize);
            dispatch!(Level::new(), simd => scale(simd, frame, center, factors[index], sample, out));
        }
    })
}
