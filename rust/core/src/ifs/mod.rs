//! Kernels that find planets in integral-field cubes.
