//! Kernels that remove systematics from IRAC light curves.
