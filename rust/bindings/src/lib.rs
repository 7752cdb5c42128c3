//! The private module `exosift._core`: conversions between Python and the kernels, and no arithmetic.

mod call;
mod corrections;
mod ifs;
mod irac;

use exosift_core::median;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use call::{elements, run};

/// The number of threads that kernels use.
#[pyfunction]
fn threads() -> usize {
    exosift_core::workers::threads()
}

/// Sets the number of threads for later kernel calls.
#[pyfunction]
fn set_threads(count: usize) {
    exosift_core::workers::set_threads(count);
}

/// The median along the first axis, flattened.
#[pyfunction]
fn column_medians<'py>(
    py: Python<'py>,
    values: PyReadonlyArrayDyn<f32>,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let mut out = vec![0.0; values.shape().iter().skip(1).product()];
    let values = elements(&values)?;
    run(py, |workers| {
        median::column_medians(workers, values, &mut out)
    })?;
    Ok(out.into_pyarray(py))
}

#[pymodule]
fn _core(core: &Bound<'_, PyModule>) -> PyResult<()> {
    type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;
    let py = core.py();
    core.add("__version__", env!("CARGO_PKG_VERSION"))?;
    core.add_function(wrap_pyfunction!(threads, core)?)?;
    core.add_function(wrap_pyfunction!(set_threads, core)?)?;
    core.add_function(wrap_pyfunction!(column_medians, core)?)?;
    let parts: [(&str, Register); 3] = [
        ("corrections", corrections::register),
        ("ifs", ifs::register),
        ("irac", irac::register),
    ];
    for (name, register) in parts {
        let path = format!("exosift._core.{name}");
        let part = PyModule::new(py, &path)?;
        register(&part)?;
        core.add(name, &part)?;
        // A module inside an extension can be imported by name only once it is listed here.
        py.import("sys")?.getattr("modules")?.set_item(path, part)?;
    }
    Ok(())
}
