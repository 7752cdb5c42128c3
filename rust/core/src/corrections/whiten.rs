//! Whitening of a time series under white noise plus exponentially correlated noise.

use crate::{Result, Workers, require};

/// Correlated noise whose covariance is `variance · exp(−|Δt| / timescale)`.
#[derive(Clone, Copy, Debug)]
pub struct RedNoise {
    /// The variance at one instant.
    pub variance: f64,
    /// In the unit of the times.
    pub timescale: f64,
}

/// Writes `L⁻¹ · columns` to `out` for each noise model, and returns each `ln det(L Lᵀ)`.
///
/// `L Lᵀ` is the model's covariance plus the diagonal `white`. `columns` has a row for each of the
/// ascending `times`. The innovations of a Kalman filter are that product, in linear time.
pub fn whiten(
    workers: &Workers,
    times: &[f64],
    white: &[f64],
    models: &[RedNoise],
    columns: &[f64],
    out: &mut [f64],
) -> Result<Vec<f64>> {
    require(
        !columns.is_empty() && columns.len().is_multiple_of(times.len()),
        "the columns must have one row for each time",
    )?;
    require(
        white.len() == times.len() && white.iter().all(|&variance| variance > 0.0),
        "each time needs a positive variance",
    )?;
    require(times.is_sorted(), "the times must ascend")?;
    require(
        models
            .iter()
            .all(|m| m.variance >= 0.0 && m.timescale > 0.0),
        "red noise needs a variance of zero or more and a positive timescale",
    )?;
    require(
        out.len() == models.len() * columns.len(),
        "the output must hold the columns once for each model",
    )?;
    workers.map(
        models.iter().zip(out.chunks_exact_mut(columns.len())),
        |(&model, out)| filter(times, white, model, columns, out),
    )
}

fn filter(times: &[f64], white: &[f64], red: RedNoise, columns: &[f64], out: &mut [f64]) -> f64 {
    let width = columns.len() / times.len();
    let mut estimates = vec![0.0; width];
    let (mut uncertainty, mut previous, mut log_determinant) = (red.variance, times[0], 0.0);
    let rows = columns.chunks_exact(width).zip(out.chunks_exact_mut(width));
    for ((&time, &white), (row, out)) in times.iter().zip(white).zip(rows) {
        let decay = ((previous - time) / red.timescale).exp();
        uncertainty = red.variance + decay * decay * (uncertainty - red.variance);
        let total = uncertainty + white;
        let (gain, scale) = (uncertainty / total, total.sqrt().recip());
        for ((estimate, &value), out) in estimates.iter_mut().zip(row).zip(out) {
            let predicted = decay * *estimate;
            *out = (value - predicted) * scale;
            *estimate = predicted + gain * (value - predicted);
        }
        uncertainty = gain * white;
        previous = time;
        log_determinant += total.ln();
    }
    log_determinant
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_samples_have_the_determinant_of_their_covariance() {
        let red = RedNoise {
            variance: 2.0,
            timescale: 1.0,
        };
        let (times, ones) = ([0.0, 1.0], [1.0, 1.0]);
        let found = whiten(
            &Workers::default(),
            &times,
            &ones,
            &[red],
            &ones,
            &mut [0.0; 2],
        );
        let expected = (9.0 - 4.0 * (-2.0_f64).exp()).ln();
        assert!((found.unwrap()[0] - expected).abs() < 1e-12);
    }
}
