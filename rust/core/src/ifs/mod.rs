//! Kernels that find planets in integral-field cubes.

pub mod blobs;
pub mod correlate;
pub mod exposure;
pub mod high_pass;
pub mod render;
pub mod resample;
pub mod residuals;
pub mod snr;
pub mod stack;
pub mod star;
pub mod stim;
pub mod votable;
pub mod warp;
