//! The numerical kernels of exosift. Nothing here knows of Python, or of units.
//!
//! Pixels are 0-based with centres on integers, arrays index `[y, x]`, and NaN means missing.

pub mod aperture;
pub mod corrections;
mod error;
pub mod ifs;
pub mod irac;
pub mod median;
mod memory;
mod tiles;
pub mod workers;

pub use error::{Error, Result, require};
pub use workers::Workers;
