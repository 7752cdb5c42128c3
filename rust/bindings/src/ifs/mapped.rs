//! Memory maps that hold no file descriptor, which Python's own do before 3.13.

use std::fs::File;
use std::path::PathBuf;

use memmap2::Mmap;
use numpy::{PyArray1, PyArrayMethods, ndarray::ArrayView1};
use pyo3::prelude::*;

#[pyclass(frozen)]
struct Mapping(Mmap);

/// The bytes of a file, as a read-only array.
#[pyfunction]
fn map_file(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyArray1<u8>>> {
    // SAFETY: as with any memory map, the file must not be cut short while it is in use.
    let owner = Bound::new(py, Mapping(unsafe { Mmap::map(&File::open(path)?)? }))?;
    let bytes = ArrayView1::from(&owner.get().0[..]);
    // SAFETY: the array holds `owner`, which is frozen and so never moves or drops its map.
    let array = unsafe { PyArray1::borrow_from_array(&bytes, owner.clone().into_any()) };
    array.try_readwrite()?.make_nonwriteable();
    Ok(array)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(map_file, module)?)
}
