//! `exosift._core.ifs`.

mod images;
mod mapped;
mod matched;
mod spectra;
mod view;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    images::register(module)?;
    mapped::register(module)?;
    matched::register(module)?;
    spectra::register(module)
}
