//! Kernels on images and maps.

use exosift_core::ifs::{blobs, snr, stim as stim_kernel, warp as warp_kernel};
use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyReadwriteArray4, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use warp_kernel::{Method, Motion};

use super::view::{AnyArray, Planes, check, exposures, slices};
use crate::call::{elements, run};

/// `angles`, `starts` and `ends` each hold one value for every cube, or one for all.
#[pyfunction]
fn warp(
    py: Python,
    cubes: Vec<AnyArray>,
    angles: Vec<f64>,
    starts: Vec<[f64; 2]>,
    ends: Vec<[f64; 2]>,
    method: &str,
    mut out: PyReadwriteArray4<f32>,
) -> PyResult<()> {
    let cubes = exposures(&cubes, &[])?;
    let method = match method {
        "fft" => Method::Fourier,
        "lanczos4" => Method::Lanczos4,
        "bicubic" => Method::Bicubic,
        "bilinear" => Method::Bilinear,
        _ => return check(false, "unknown method"),
    };
    let counts = [angles.len(), starts.len(), ends.len()];
    check(
        counts
            .iter()
            .all(|&count| count == 1 || count == cubes.len()),
        "each cube needs one motion",
    )?;
    let motion = |index: usize| Motion {
        angle: angles[index % angles.len()],
        from: starts[index % starts.len()],
        to: ends[index % ends.len()],
    };
    let motions: Vec<_> = (0..cubes.len()).map(motion).collect();
    check(
        out.is_c_contiguous() && out.shape()[..2] == [cubes.len(), cubes[0].shape[0]],
        "the output does not match",
    )?;
    let out = out.as_array_mut();
    run(py, |workers| {
        warp_kernel::warp(workers, &cubes, &motions, method, out)
    })
}

/// `out` takes the ratio, the mean and the count, in the cube's own precision.
#[pyfunction]
fn stim(py: Python, cube: AnyArray, out: AnyArray) -> PyResult<()> {
    check(
        !cube.is_empty() && cube.ndim() > 0 && out.len() * cube.shape()[0] == 3 * cube.len(),
        "the output does not match",
    )?;
    if let Ok(single) = cube.extract::<PyReadonlyArrayDyn<f32>>() {
        let mut arrays = (single, out.extract()?);
        let (cube, out) = slices(&mut arrays)?;
        return run(py, |workers| stim_kernel::stim(workers, cube, out));
    }
    let mut arrays: Planes<f64> = (cube.extract()?, out.extract()?);
    let (cube, out) = slices(&mut arrays)?;
    run(py, |workers| stim_kernel::stim(workers, cube, out))
}

/// The S/N map, flattened.
#[pyfunction]
fn snr_map<'py>(
    py: Python<'py>,
    frame: PyReadonlyArray2<f64>,
    fwhm: f64,
    center: (f64, f64),
    sources: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let geometry = snr::Geometry {
        fwhm,
        center,
        sources: elements(&sources)?.as_chunks().0,
    };
    let (width, frame) = (frame.shape()[1], elements(&frame)?);
    let mut out = vec![0.0; frame.len()];
    run(py, |workers| {
        snr::snr_map(workers, frame, width, &geometry, &mut out)
    })?;
    Ok(out.into_pyarray(py))
}

/// Three counts for each threshold, flattened. `rules` are FWHM, fewest pixels, overlap and largest blob.
#[pyfunction]
fn count_blobs<'py>(
    py: Python<'py>,
    map: PyReadonlyArray2<f64>,
    thresholds: PyReadonlyArray1<f64>,
    injections: PyReadonlyArray2<f64>,
    rules: (f64, usize, f64, f64),
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (fwhm, min_pixels, overlap, max_blob) = rules;
    let rules = blobs::Rules {
        fwhm,
        min_pixels,
        overlap,
        max_blob,
    };
    let (width, map) = (map.shape()[1], elements(&map)?);
    let (thresholds, injections) = (elements(&thresholds)?, elements(&injections)?.as_chunks().0);
    let counts = py.detach(|| blobs::count_blobs(map, width, thresholds, injections, &rules));
    Ok(counts.into_flattened().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(warp, module)?)?;
    module.add_function(wrap_pyfunction!(stim, module)?)?;
    module.add_function(wrap_pyfunction!(snr_map, module)?)?;
    module.add_function(wrap_pyfunction!(count_blobs, module)?)
}
