//! Kernels of the light-curve fit and of its tables.

pub mod rows;
pub mod whiten;
