//! Kernels along the spectral axis.

use std::ops::Range;

use exosift_core::ifs::{
    correlate as correlation, high_pass as filtering, render, resample as resampling, star, votable,
};
use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray3,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::view::{AnyArray, Planes, check, exposure, exposures, slices};
use crate::call::{elements, run};

/// The `(y, x, weight)` of each pixel of an image of `shape` that a circle touches.
#[pyfunction]
fn aperture(x: f64, y: f64, radius: f64, shape: (usize, usize)) -> PyResult<star::Aperture> {
    check(
        x.abs() < 1e9 && y.abs() < 1e9 && radius > 0.0 && radius < 1e4,
        "the circle is out of range",
    )?;
    Ok(star::aperture(x, y, radius, shape))
}

fn check_aperture(aperture: &star::Aperture, [_, height, width]: [usize; 3]) -> PyResult<()> {
    check(
        aperture.iter().all(|&(y, x, _)| y < height && x < width),
        "the aperture is off the image",
    )
}

/// The star's `(time, channel)` spectra, flattened.
#[pyfunction]
fn star_spectra<'py>(
    py: Python<'py>,
    cubes: Vec<AnyArray>,
    channels: PyReadonlyArray1<usize>,
    aperture: star::Aperture,
    clip: f32,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let channels = elements(&channels)?;
    let cubes = exposures(&cubes, channels)?;
    check_aperture(&aperture, cubes[0].shape)?;
    let spectra = run(py, |workers| {
        star::spectra(workers, &cubes, channels, &aperture, clip)
    })?;
    Ok(spectra.into_pyarray(py))
}

/// `factors` are the `(channel, rank)` basis and the `(rank, velocity)` mix.
#[pyfunction]
fn correlate(
    cubes: Vec<AnyArray>,
    channels: PyReadonlyArray1<usize>,
    segment_ends: Vec<usize>,
    factors: (PyReadonlyArray2<f32>, PyReadonlyArray2<f32>),
    aperture: star::Aperture,
    star: Option<PyReadonlyArray1<f32>>,
    mut out: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let channels = elements(&channels)?;
    let cubes = exposures(&cubes, channels)?;
    check_aperture(&aperture, cubes[0].shape)?;
    let recipe = correlation::Recipe {
        channels,
        segment_ends: &segment_ends,
        basis: elements(&factors.0)?,
        mix: elements(&factors.1)?,
        aperture,
        star: star.as_ref().map(elements).transpose()?,
    };
    check(
        recipe.star.is_none_or(|star| star.len() == channels.len()),
        "the star does not match",
    )?;
    check(
        out.is_c_contiguous()
            && out.shape() == [cubes.len(), factors.1.shape()[1], cubes[0].pixels()],
        "the output does not match",
    )?;
    let (py, out) = (out.py(), out.as_array_mut());
    run(py, |workers| {
        correlation::correlate(workers, &cubes, &recipe, out)
    })
}

fn ranges(pairs: &PyReadonlyArray2<usize>) -> PyResult<Vec<Range<usize>>> {
    let pairs = elements(pairs)?.as_chunks().0.iter();
    Ok(pairs.map(|&[start, stop]| start..stop).collect())
}

/// Filters the channels from index `first` on, each by the line fitted to its `(start, stop)`.
#[pyfunction]
fn high_pass(
    cubes: Vec<AnyArray>,
    channels: PyReadonlyArray1<usize>,
    stars: PyReadonlyArray2<f32>,
    first: usize,
    windows: PyReadonlyArray2<usize>,
    mut out: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let channels = elements(&channels)?;
    let cubes = exposures(&cubes, channels)?;
    let windows = ranges(&windows)?;
    check(
        stars.shape() == [cubes.len(), channels.len()],
        "the stars do not match",
    )?;
    check(
        out.is_c_contiguous() && out.shape() == [cubes.len(), windows.len(), cubes[0].pixels()],
        "the output does not match",
    )?;
    let filter = filtering::Filter {
        channels,
        first,
        windows: &windows,
    };
    let (py, stars, out) = (out.py(), elements(&stars)?, out.as_array_mut());
    run(py, |workers| {
        filtering::high_pass(workers, &cubes, stars, &filter, out)
    })
}

/// The `(spectrum, channel)` weights, flattened.
#[pyfunction]
fn high_pass_transposed<'py>(
    windows: PyReadonlyArray2<'py, usize>,
    spectra: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, windows, spectra) = (windows.py(), ranges(&windows)?, elements(&spectra)?);
    Ok(run(py, |_| filtering::transposed(&windows, spectra))?.into_pyarray(py))
}

/// `out` takes the rows of `values` at `places`, in their own precision.
#[pyfunction]
fn resample(
    py: Python,
    values: AnyArray,
    places: PyReadonlyArray1<f64>,
    out: AnyArray,
) -> PyResult<()> {
    let (width, places) = (values.shape().iter().skip(1).product(), elements(&places)?);
    if let Ok(single) = values.extract() {
        let mut arrays: Planes<f32> = (single, out.extract()?);
        let (values, out) = slices(&mut arrays)?;
        return run(py, |workers| {
            resampling::cubic(workers, values, width, places, out)
        });
    }
    let mut arrays: Planes<f64> = (values.extract()?, out.extract()?);
    let (values, out) = slices(&mut arrays)?;
    run(py, |workers| {
        resampling::cubic(workers, values, width, places, out)
    })
}

#[pyfunction]
fn smooth<'py>(
    values: PyReadonlyArray1<'py, f64>,
    kernel: PyReadonlyArray1<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, values, kernel) = (values.py(), elements(&values)?, elements(&kernel)?);
    Ok(run(py, |_| resampling::smooth(values, kernel))?.into_pyarray(py))
}

/// The mean flux between each two edges.
#[pyfunction]
fn mean_between<'py>(
    knots: PyReadonlyArray1<'py, f64>,
    flux: PyReadonlyArray1<f64>,
    edges: PyReadonlyArray1<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, knots, flux) = (knots.py(), elements(&knots)?, elements(&flux)?);
    let edges = elements(&edges)?;
    Ok(run(py, |_| resampling::means(knots, flux, edges))?.into_pyarray(py))
}

#[pyfunction]
fn decode(py: Python, cube: AnyArray, mut out: PyReadwriteArray3<f32>) -> PyResult<()> {
    let (cube, out) = (exposure(&cube)?, out.as_slice_mut()?);
    run(py, |workers| {
        exosift_core::ifs::exposure::decode(workers, &cube, out)
    })
}

#[pyfunction]
fn add_source(
    py: Python,
    mut cube: PyReadwriteArray3<f32>,
    images: PyReadonlyArray3<f32>,
    places: PyReadonlyArray1<f32>,
    spectra: PyReadonlyArray2<f32>,
) -> PyResult<()> {
    let source = render::Source {
        images: elements(&images)?,
        places: elements(&places)?,
        spectra: elements(&spectra)?,
    };
    check(
        cube.is_c_contiguous() && cube.shape()[1..] == images.shape()[1..],
        "the images do not match",
    )?;
    let (width, cube) = (cube.shape()[2], cube.as_slice_mut()?);
    run(py, |workers| {
        render::add_source(workers, cube, width, &source)
    })
}

#[pyfunction]
fn expose(
    py: Python,
    mut cube: PyReadwriteArray3<f32>,
    flat: PyReadonlyArray3<f32>,
    read_noise: f32,
    seed: u64,
) -> PyResult<()> {
    check(
        cube.is_c_contiguous() && cube.shape() == flat.shape(),
        "the flat does not match",
    )?;
    let (cube, flat) = (cube.as_slice_mut()?, elements(&flat)?);
    run(py, |workers| {
        render::expose(workers, cube, flat, read_noise, seed)
    })
}

#[pyfunction]
fn votable_cells<'py>(py: Python<'py>, body: &str) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(run(py, |_| votable::cells(body))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(aperture, module)?)?;
    module.add_function(wrap_pyfunction!(star_spectra, module)?)?;
    module.add_function(wrap_pyfunction!(correlate, module)?)?;
    module.add_function(wrap_pyfunction!(high_pass, module)?)?;
    module.add_function(wrap_pyfunction!(high_pass_transposed, module)?)?;
    module.add_function(wrap_pyfunction!(resample, module)?)?;
    module.add_function(wrap_pyfunction!(mean_between, module)?)?;
    module.add_function(wrap_pyfunction!(smooth, module)?)?;
    module.add_function(wrap_pyfunction!(decode, module)?)?;
    module.add_function(wrap_pyfunction!(votable_cells, module)?)?;
    module.add_function(wrap_pyfunction!(add_source, module)?)?;
    module.add_function(wrap_pyfunction!(expose, module)?)
}
