//! Medians across rows, many columns at a time, through a sorting network.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::tiles::{Row, WIDTH};
use crate::{Result, Workers};

/// Takes medians of a fixed number of rows, leaving out values that are not finite.
#[derive(Clone)]
pub(crate) struct Median {
    comparisons: Vec<(u32, u32)>,
    sorted: Vec<Row>,
}

impl Median {
    /// Builds Batcher's odd-even merge sort for `rows` values, of which only the lower half and
    /// the middle need come out in order.
    pub fn new(rows: usize) -> Self {
        let mut comparisons = Vec::new();
        for run in (0..).map(|power| 1 << power).take_while(|&run| run < rows) {
            for gap in (0..).map(|power| run >> power).take_while(|&gap| gap > 0) {
                for start in (gap % run..rows - gap).step_by(2 * gap) {
                    let pairs = (start..(start + gap).min(rows - gap))
                        .filter(|low| low / (2 * run) == (low + gap) / (2 * run));
                    comparisons.extend(pairs.map(|low| (low as u32, (low + gap) as u32)));
                }
            }
        }
        let mut needed: Vec<bool> = (0..rows).map(|row| row <= rows / 2).collect();
        comparisons.reverse();
        comparisons.retain(|&(low, high)| {
            let keep = needed[low as usize] || needed[high as usize];
            (needed[low as usize], needed[high as usize]) = (keep, keep);
            keep
        });
        comparisons.reverse();
        Self {
            comparisons,
            sorted: vec![Row::ZERO; rows],
        }
    }

    /// `out[i]` is the median of `values[row · stride + i]`, or NaN if none is finite.
    pub fn across<S: Simd>(&mut self, simd: S, values: &[f32], stride: usize, out: &mut [f32]) {
        medians(simd, self, values, stride, out);
    }
}

#[simd]
fn medians<S: Simd>(_: S, median: &mut Median, values: &[f32], stride: usize, out: &mut [f32]) {
    let sorted = &mut median.sorted[..];
    for (start, out) in (0..).step_by(WIDTH).zip(out.chunks_mut(WIDTH)) {
        let mut counts = Row::ZERO;
        for (index, row) in sorted.iter_mut().enumerate() {
            let source = &values[index * stride + start..];
            match source.first_chunk() {
                Some(whole) => row.0 = *whole,
                None => row.0[..out.len()].copy_from_slice(&source[..out.len()]),
            }
            counts = Row::from_fn(|i| counts[i] + f32::from(row[i].is_finite()));
            *row = Row::from_fn(|i| {
                if row[i].is_finite() {
                    row[i]
                } else {
                    f32::INFINITY
                }
            });
        }
        for &(low, high) in &median.comparisons {
            let (a, b) = (sorted[low as usize], sorted[high as usize]);
            sorted[low as usize] = Row::from_fn(|i| if a[i] < b[i] { a[i] } else { b[i] });
            sorted[high as usize] = Row::from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] });
        }
        let rows = sorted.len();
        if rows > 0
            && counts
                .0
                .iter()
                .fold(true, |all, &n| all & (n == rows as f32))
        {
            let middle =
                Row::from_fn(|i| 0.5 * sorted[(rows - 1) / 2][i] + 0.5 * sorted[rows / 2][i]);
            out.copy_from_slice(&middle.0[..out.len()]);
            continue;
        }
        for (lane, value) in out.iter_mut().enumerate() {
            *value = match counts[lane] as usize {
                0 => f32::NAN,
                n => 0.5 * sorted[(n - 1) / 2][lane] + 0.5 * sorted[n / 2][lane],
            };
        }
    }
}

/// The median of each column of a `(rows, out.len())` array, leaving out what is not finite.
pub fn column_medians(workers: &Workers, values: &[f32], out: &mut [f32]) -> Result<()> {
    const COLUMNS: usize = 32 * WIDTH;
    let stride = out.len();
    let network = Median::new(values.len() / stride.max(1));
    workers.each_with(
        out.chunks_mut(COLUMNS).enumerate(),
        || network.clone(),
        |median, (index, out)| {
            let values = values.get(index * COLUMNS..).unwrap_or_default();
            dispatch!(Level::new(), simd => median.across(simd, values, stride, out));
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_count_of_rows_and_gaps_gives_the_sorted_middle() {
        for rows in 1..70_usize {
            let value = |i: usize| match i * 7919 % 101 {
                n if n < 20 => f32::NAN,
                n => n as f32,
            };
            let values: Vec<f32> = (0..rows * 37).map(value).collect();
            let mut out = [0.0; 37];
            column_medians(&Workers::default(), &values, &mut out).unwrap();
            for (column, &median) in out.iter().enumerate() {
                let mut own: Vec<f32> = values[column..].iter().copied().step_by(37).collect();
                own.retain(|value| value.is_finite());
                own.sort_by(f32::total_cmp);
                match own.len() {
                    0 => assert!(median.is_nan()),
                    n => assert_eq!(median, (own[(n - 1) / 2] + own[n / 2]) / 2.0),
                }
            }
        }
    }
}
