//! Calling a kernel: without the GIL, answering Ctrl-C, and with its errors as exceptions.

use std::cell::Cell;

use exosift_core::{Error, Workers};
use numpy::{Element, PyReadonlyArray, PyUntypedArrayMethods, ndarray::Dimension};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;

pyo3::import_exception!(exosift._errors, InputError);

/// Runs `kernel` with the GIL released.
pub fn run<T: Send>(
    py: Python<'_>,
    kernel: impl FnOnce(&Workers) -> exosift_core::Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(|| {
        let signal = Cell::new(None);
        let interrupted = || {
            let raised = Python::attach(|py| py.check_signals());
            raised.map_err(|error| signal.set(Some(error))).is_err()
        };
        kernel(&Workers::new(&interrupted)).map_err(|error| match error {
            Error::Input(message) => InputError::new_err(message),
            Error::Interrupted => signal
                .take()
                .unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
            Error::Threads(_) => PyRuntimeError::new_err(error.to_string()),
        })
    })?;
    // The first array that is made loads NumPy's interface, and would panic on a waiting Ctrl-C.
    py.check_signals()?;
    Ok(result)
}

/// The elements of a C-ordered array. `as_slice` alone would also accept Fortran order.
pub fn elements<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(InputError::new_err("an array must be in C order"));
    }
    Ok(array.as_slice()?)
}
