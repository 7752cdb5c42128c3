//! `exosift._core.corrections`.

use exosift_core::corrections::whiten::{self as whitening, RedNoise};
use numpy::{
    IntoPyArray, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::call::{elements, run};

type Whitened<'py> = (Bound<'py, PyArray3<f64>>, Bound<'py, PyArray1<f64>>);

/// `columns` whitened under each `(variance, timescale)` of `models`, and the log determinants.
#[pyfunction]
fn whiten<'py>(
    py: Python<'py>,
    times: PyReadonlyArray1<f64>,
    white: PyReadonlyArray1<f64>,
    models: PyReadonlyArray2<f64>,
    columns: PyReadonlyArray2<f64>,
) -> PyResult<Whitened<'py>> {
    let (pairs, _) = elements(&models)?.as_chunks();
    let models: Vec<RedNoise> = pairs
        .iter()
        .map(|&[variance, timescale]| RedNoise {
            variance,
            timescale,
        })
        .collect();
    let shape = [models.len(), columns.shape()[0], columns.shape()[1]];
    let whitened = PyArray3::zeros(py, shape, false);
    let mut writer = whitened.readwrite();
    let out = writer.as_slice_mut()?;
    let (times, white, columns) = (elements(&times)?, elements(&white)?, elements(&columns)?);
    let determinants = run(py, |workers| {
        whitening::whiten(workers, times, white, &models, columns, out)
    })?;
    Ok((whitened, determinants.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(whiten, module)?)
}
