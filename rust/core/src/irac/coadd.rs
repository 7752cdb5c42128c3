//! Summing consecutive frames.

use fearless_simd::{Level, dispatch};

use crate::{Result, Workers, require};

const PIXELS_PER_ITEM: usize = 1 << 17;

/// Fills `out` with the sums of `count` frames of `area` pixels, from each of the frames `firsts`.
pub fn sum_frames(
    workers: &Workers,
    pixels: &[f32],
    area: usize,
    firsts: &[usize],
    count: usize,
    out: &mut [f32],
) -> Result<()> {
    require(
        area > 0 && count > 0 && out.len() == firsts.len() * area,
        "each group needs one frame",
    )?;
    let inside = |first: &usize| first.saturating_add(count) <= pixels.len() / area;
    require(firsts.iter().all(inside), "a group lies beyond the frames")?;
    let batch = PIXELS_PER_ITEM.div_ceil(area * count);
    workers.each(
        out.chunks_mut(batch * area).zip(firsts.chunks(batch)),
        |(out, firsts)| {
            dispatch!(Level::new(), _simd => for (sums, first) in out.chunks_mut(area).zip(firsts) {
                sums.fill(0.0);
                for frame in pixels[first * area..].chunks(area).take(count) {
                    sums.iter_mut().zip(frame).for_each(|(sum, pixel)| *sum += pixel);
                }
            });
        },
    )
}
