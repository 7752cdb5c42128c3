//! Kernels of the light-curve fit and of its tables.

mod decimal;
pub mod rows;
pub mod whiten;
