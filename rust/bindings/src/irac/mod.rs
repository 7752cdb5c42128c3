//! `exosift._core.irac`.

use std::path::PathBuf;

use exosift_core::irac::fits::{self, Part, Value, Window};
use exosift_core::irac::{coadd, inject, photometry, render, series, trees};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1,
    PyReadonlyArray2, PyReadonlyArray3, PyReadonlyArrayDyn, PyReadwriteArray2, PyReadwriteArray3,
    PyUntypedArrayMethods, ndarray::Array2,
};
use pyo3::prelude::*;

use crate::call::{InputError, elements, run};

type Frames<'py> = Bound<'py, PyArray3<f32>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Settings = (Vec<f64>, usize, Option<[f64; 2]>, f64, bool);

fn named((radii, main, annulus, read_noise, recenter): Settings) -> photometry::Settings {
    photometry::Settings {
        radii,
        main,
        annulus,
        read_noise,
        recenter,
    }
}

/// The rows of an array with `N` columns.
fn rows<'a, T: Element, const N: usize>(array: &'a PyReadonlyArray2<T>) -> PyResult<&'a [[T; N]]> {
    if array.shape()[1] != N {
        return Err(InputError::new_err(format!(
            "an array must have {N} columns"
        )));
    }
    Ok(elements(array)?.as_chunks().0)
}

/// Lets `fill` write every element of `out`.
fn filling(
    out: &Frames,
    fill: impl FnOnce(&exosift_core::Workers, &mut [f32]) -> exosift_core::Result<()> + Send,
) -> PyResult<()> {
    let mut view = out.try_readwrite()?;
    elements(&view)?;
    let pixels = view.as_slice_mut()?;
    run(out.py(), |workers| fill(workers, pixels))
}

/// For each file: `frames, rows, columns` and then `numbers`, as one row; and its `texts`.
#[pyfunction]
fn read_headers<'py>(
    py: Python<'py>,
    paths: Vec<PathBuf>,
    numbers: Vec<String>,
    texts: Vec<String>,
) -> PyResult<(Matrix<'py>, Vec<Vec<String>>)> {
    let names = [numbers.as_slice(), &texts].concat();
    let headers = run(py, |workers| fits::read_headers(workers, &paths, &names))?;
    let (mut table, mut words) = (Vec::new(), Vec::new());
    for mut header in headers {
        let text = |value| {
            if let Value::Text(text) = value {
                text
            } else {
                String::new()
            }
        };
        words.push(header.values.drain(numbers.len()..).map(text).collect());
        table.extend(header.shape.map(|size| size as f64));
        table.extend(header.values.iter().map(|v| v.number().unwrap_or(f64::NAN)));
    }
    Ok((
        table
            .into_pyarray(py)
            .reshape([paths.len(), 3 + numbers.len()])?,
        words,
    ))
}

/// Fills `out` from `(path, mask, first frame, end frame, factor)`, starting at the pixel `corner`.
#[pyfunction]
fn read_frames(
    parts: Vec<(PathBuf, Option<PathBuf>, usize, usize, f64)>,
    corner: (u32, u32),
    bad_bits: i32,
    out: Frames,
) -> PyResult<()> {
    let part = |(path, mask, first, end, factor)| Part {
        path,
        mask,
        frames: first..end,
        factor,
    };
    let parts: Vec<_> = parts.into_iter().map(part).collect();
    let (x, y) = (corner.0 as usize, corner.1 as usize);
    let window = Window {
        rows: y..y + out.shape()[1],
        columns: x..x + out.shape()[2],
    };
    filling(&out, |workers, out| {
        fits::read_frames(workers, &parts, &window, bad_bits, out)
    })
}

/// Fills the `(quantity, frame)` values, the `(frame, radius)` fluxes and the `(frame, y, x)` stamps.
///
/// `settings` are the radii, the main one's index, the annulus, the read noise and `recenter`.
#[pyfunction]
fn measure(
    frames: PyReadonlyArray3<f32>,
    positions: PyReadonlyArray2<f64>,
    settings: Settings,
    mut values: PyReadwriteArray2<f64>,
    mut fluxes: PyReadwriteArray2<f64>,
    mut stamps: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (py, frames, positions) = (frames.py(), frames.as_array(), rows(&positions)?);
    let settings = named(settings);
    let result = photometry::Measurements {
        values: values.as_array_mut(),
        fluxes: fluxes.as_slice_mut()?,
        stamps: stamps.as_slice_mut()?,
    };
    run(py, |workers| {
        photometry::measure(workers, frames, positions, &settings, result)
    })
}

/// The `(frame, quantity)` values for one aperture. `positions` may be one for all frames.
#[pyfunction]
fn measure_records<'py>(
    frames: PyReadonlyArray3<'py, f32>,
    positions: PyReadonlyArrayDyn<f64>,
    radius: f64,
    annulus: Option<[f64; 2]>,
    read_noise: f64,
    recenter: bool,
) -> PyResult<Matrix<'py>> {
    let (py, count, frames) = (frames.py(), frames.shape()[0], frames.as_array());
    let positions = elements(&positions)?.as_chunks().0.iter().cycle();
    let positions: Vec<_> = positions.take(count).copied().collect();
    let settings = named((vec![radius], 0, annulus, read_noise, recenter));
    let mut records = Array2::zeros((count, photometry::QUANTITIES.len()));
    let result = photometry::Measurements {
        values: records.view_mut().reversed_axes(),
        fluxes: &mut vec![0.0; count],
        stamps: &mut vec![0.0; count * photometry::STAMP.pow(2)],
    };
    run(py, |workers| {
        photometry::measure(workers, frames, &positions, &settings, result)
    })?;
    Ok(records.into_pyarray(py))
}

/// Fills `out` with `frames`, their light above the background times `factors`.
#[pyfunction]
fn scale_light(
    frames: PyReadonlyArray3<f32>,
    positions: PyReadonlyArray2<f64>,
    factors: PyReadonlyArray1<f64>,
    out: Frames,
) -> PyResult<()> {
    let (frames, positions, factors) = (frames.as_array(), rows(&positions)?, elements(&factors)?);
    filling(&out, |workers, out| {
        inject::scale_light(workers, frames, positions, factors, out)
    })
}

/// Fills `out` with the sums of `count` frames from each of `firsts`.
#[pyfunction]
fn sum_frames(
    frames: PyReadonlyArray3<f32>,
    firsts: Vec<usize>,
    count: usize,
    out: Frames,
) -> PyResult<()> {
    let (area, pixels) = (frames.shape()[1] * frames.shape()[2], elements(&frames)?);
    filling(&out, |workers, out| {
        coadd::sum_frames(workers, pixels, area, &firsts, count, out)
    })
}

/// The median of the 15 values around each.
#[pyfunction]
fn running_median<'py>(values: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, values) = (values.py(), elements(&values)?);
    Ok(run(py, |workers| series::running_median(workers, values))?.into_pyarray(py))
}

/// Fills `out` with a noisy frame for each row `x, y, electrons, blur` of `stars`.
#[pyfunction]
fn render_frames(
    stars: PyReadonlyArray2<f64>,
    psf: PyReadonlyArray2<f64>,
    sky: f32,
    read_noise: f32,
    seed: u64,
    first: u64,
    out: Frames,
) -> PyResult<()> {
    let camera = render::Camera {
        psf: rows(&psf)?,
        sky,
        read_noise,
        seed,
    };
    let stars = rows(&stars)?;
    filling(&out, |workers, out| {
        camera.render(workers, stars, first, out)
    })
}

/// The sum of the trees for each row of the `(feature, row)` array `columns`.
#[pyfunction]
fn sum_trees<'py>(
    nodes: PyReadonlyArray2<'py, i32>,
    values: PyReadonlyArray1<f32>,
    starts: PyReadonlyArray1<i64>,
    columns: PyReadonlyArray2<f32>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, features) = (nodes.py(), columns.shape()[0]);
    let (nodes, values, starts) = (rows(&nodes)?, elements(&values)?, elements(&starts)?);
    let columns = elements(&columns)?;
    let sums = run(py, |workers| {
        trees::Forest::new(nodes, values, starts, features)?.predict(workers, columns)
    })?;
    Ok(sums.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("QUANTITIES", photometry::QUANTITIES)?;
    module.add("LARGEST_RADIUS", photometry::LARGEST_RADIUS)?;
    module.add_function(wrap_pyfunction!(read_headers, module)?)?;
    module.add_function(wrap_pyfunction!(read_frames, module)?)?;
    module.add_function(wrap_pyfunction!(sum_frames, module)?)?;
    module.add_function(wrap_pyfunction!(sum_trees, module)?)?;
    module.add_function(wrap_pyfunction!(measure, module)?)?;
    module.add_function(wrap_pyfunction!(measure_records, module)?)?;
    module.add_function(wrap_pyfunction!(scale_light, module)?)?;
    module.add_function(wrap_pyfunction!(running_median, module)?)?;
    module.add_function(wrap_pyfunction!(render_frames, module)?)
}
