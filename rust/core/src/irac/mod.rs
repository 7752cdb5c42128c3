//! Kernels that read, measure and simulate IRAC frames, and that apply trained trees.

mod centroid;
pub mod coadd;
pub mod fits;
mod frame;
pub mod inject;
pub mod photometry;
pub mod render;
mod sample;
pub mod series;
pub mod trees;
