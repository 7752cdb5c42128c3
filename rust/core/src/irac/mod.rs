//! Kernels that read and measure IRAC frames.
