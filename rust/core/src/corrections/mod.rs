//! Kernels of the light-curve fit.

pub mod whiten;
