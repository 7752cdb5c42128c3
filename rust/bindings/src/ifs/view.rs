//! NumPy cubes of any layout as the kernels' `Exposure`.

use exosift_core::ifs::exposure::{Encoding, Exposure};
use numpy::{
    Element, PyArrayDescrMethods, PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::elements;

pub type AnyArray<'py> = Bound<'py, PyUntypedArray>;
/// An input and an output of one precision.
pub type Planes<'py, T> = (PyReadonlyArrayDyn<'py, T>, PyReadwriteArrayDyn<'py, T>);

pub fn slices<'a, T: Element>((input, out): &'a mut Planes<T>) -> PyResult<(&'a [T], &'a mut [T])> {
    Ok((elements(input)?, out.as_slice_mut()?))
}

/// Refuses arguments that the Python layer should never have passed.
pub fn check(condition: bool, message: &'static str) -> PyResult<()> {
    condition
        .then_some(())
        .ok_or_else(|| PyValueError::new_err(message))
}

pub fn exposure<'a>(array: &'a AnyArray) -> PyResult<Exposure<'a>> {
    let dtype = array.dtype();
    check(
        dtype.kind() == b'f' && [4, 8].contains(&dtype.itemsize()),
        "a cube must be float32 or float64",
    )?;
    check(
        array.ndim() == 3 && !array.is_empty(),
        "a cube must have three axes, none empty",
    )?;
    let shape: [usize; 3] = std::array::from_fn(|axis| array.shape()[axis]);
    let strides: [isize; 3] = std::array::from_fn(|axis| array.strides()[axis]);
    let reaches = [0, 1, 2].map(|axis| (shape[axis] - 1) as isize * strides[axis]);
    let origin = reaches
        .iter()
        .map(|reach| reach.min(&0).unsigned_abs())
        .sum();
    let length = reaches
        .iter()
        .map(|reach| reach.unsigned_abs())
        .sum::<usize>()
        + dtype.itemsize();
    // SAFETY: NumPy keeps an array's samples in one allocation, and this range runs from the lowest
    // to the highest. The borrow of `array` keeps it alive, and the kernels only read it.
    let bytes = unsafe {
        let first = (*array.as_array_ptr()).fields.data.cast::<u8>();
        std::slice::from_raw_parts(first.sub(origin), length)
    };
    let encoding = Encoding {
        double: dtype.itemsize() == 8,
        swapped: dtype.is_native_byteorder() == Some(false),
    };
    Ok(Exposure {
        bytes,
        origin,
        shape,
        strides,
        encoding,
    })
}

/// Cubes of one shape, which must all hold `channels`.
pub fn exposures<'a>(arrays: &'a [AnyArray], channels: &[usize]) -> PyResult<Vec<Exposure<'a>>> {
    let views = arrays.iter().map(exposure).collect::<PyResult<Vec<_>>>()?;
    check(
        !views.is_empty() && views.iter().all(|view| view.shape == views[0].shape),
        "the cubes must have one shape",
    )?;
    check(
        channels.iter().all(|&channel| channel < views[0].shape[0]),
        "a channel is outside the cube",
    )?;
    Ok(views)
}
