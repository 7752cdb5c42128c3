//! `exosift._core.corrections`.

use exosift_core::corrections::rows;
use exosift_core::corrections::whiten::{self as whitening, RedNoise};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{InputError, elements, run};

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

type Parsed<'py> = (Bound<'py, PyArray2<f64>>, Vec<usize>, Bound<'py, PyBytes>);

/// By column and line, the lines that are `width` plain numbers; and the others' indices and text.
#[pyfunction]
fn parse_rows<'py>(
    text: PyReadonlyArray1<'py, u8>,
    delimiter: u8,
    width: usize,
    spared: usize,
) -> PyResult<Parsed<'py>> {
    let (py, text) = (text.py(), elements(&text)?);
    let lines = run(py, |workers| rows::Lines::new(workers, text))?;
    // A cell takes a character or more, so this keeps the output in proportion to the text.
    if width.saturating_mul(lines.count()) > text.len() + (1 << 20) {
        return Err(InputError::new_err("most lines are too short for the last"));
    }
    let numbers = PyArray2::zeros(py, [width, lines.count()], false);
    let mut writer = numbers.readwrite();
    let out = writer.as_slice_mut()?;
    let others = run(py, |workers| lines.parse(workers, delimiter, spared, out))?;
    Ok((numbers, others.indices, PyBytes::new(py, &others.text)))
}

/// A line of text for each row.
#[pyfunction]
fn format_rows<'py>(
    py: Python<'py>,
    numbers: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (width, numbers) = (numbers.shape()[1], elements(&numbers)?);
    let text = run(py, |workers| rows::format(workers, numbers, width))?;
    Ok(PyBytes::new(py, &text))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(format_rows, module)?)?;
    module.add_function(wrap_pyfunction!(parse_rows, module)?)?;
    module.add_function(wrap_pyfunction!(whiten, module)?)
}
