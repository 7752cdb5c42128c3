//! The local level of a time series.

use crate::{Result, Workers, require};

const WINDOW: usize = 15;
const VALUES_PER_ITEM: usize = 4096;

/// The median of each value and its seven neighbours on either side, mirrored at the ends.
pub fn running_median(workers: &Workers, values: &[f64]) -> Result<Vec<f64>> {
    const REACH: usize = WINDOW / 2;
    require(values.len() > REACH, "the series is too short")?;
    require(
        values.iter().all(|v| v.is_finite()),
        "the series must be finite",
    )?;
    let before = values[1..=REACH].iter().rev();
    let after = values.iter().rev().skip(1).take(REACH);
    let padded: Vec<f64> = before.chain(values).chain(after).copied().collect();
    let mut medians = vec![0.0; values.len()];
    workers.each(
        medians.chunks_mut(VALUES_PER_ITEM).enumerate(),
        |(item, medians)| {
            let padded = &padded[item * VALUES_PER_ITEM..];
            let mut sorted: [f64; WINDOW] = std::array::from_fn(|i| padded[i]);
            sorted.sort_unstable_by(f64::total_cmp);
            for (index, median) in medians.iter_mut().enumerate() {
                *median = sorted[REACH];
                let Some(&arriving) = padded.get(index + WINDOW) else {
                    break;
                };
                // Taking a value out and putting one in, without a branch that could be mispredicted.
                let leaving = padded[index];
                let rest: [f64; WINDOW + 1] = std::array::from_fn(|i| match i {
                    0 => f64::NEG_INFINITY,
                    WINDOW => f64::INFINITY,
                    _ if sorted[i - 1] < leaving => sorted[i - 1],
                    _ => sorted[i],
                });
                sorted = std::array::from_fn(|i| {
                    let capped = if arriving < rest[i + 1] {
                        arriving
                    } else {
                        rest[i + 1]
                    };
                    if capped > rest[i] { capped } else { rest[i] }
                });
            }
        },
    )?;
    Ok(medians)
}
