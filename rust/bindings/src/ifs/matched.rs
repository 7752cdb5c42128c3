//! Kernels of the matched filter.

use exosift_core::ifs::{residuals, stack, warp::Motion};
use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray2,
    PyReadwriteArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::view::{AnyArray, check, exposures};
use crate::call::{elements, run};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The residuals of one exposure at a time. It keeps its buffers between exposures.
#[pyclass(module = "exosift._core.ifs")]
struct Residuals {
    fitted: residuals::Residuals,
    channels: Vec<usize>,
    band: usize,
    star: Vec<f32>,
}

#[pymethods]
impl Residuals {
    #[new]
    fn new(channels: Vec<usize>, band: usize) -> Self {
        Self {
            fitted: Default::default(),
            channels,
            band,
            star: Vec::new(),
        }
    }

    /// `cubes` holds the exposure, and then its variance if it has one.
    fn fit(
        &mut self,
        py: Python,
        cubes: Vec<AnyArray>,
        scale: f32,
        star: PyReadonlyArray1<f32>,
        analysis: PyReadonlyArray2<f32>,
        synthesis: PyReadonlyArray3<f32>,
    ) -> PyResult<()> {
        let cubes = exposures(&cubes, &self.channels)?;
        self.star = elements(&star)?.to_vec();
        let model = residuals::Model {
            channels: &self.channels,
            scale,
            star: &self.star,
            analysis: elements(&analysis)?,
            synthesis: elements(&synthesis)?,
            band: self.band,
        };
        run(py, |workers| {
            self.fitted.fit(workers, &cubes[0], cubes.get(1), &model)
        })
    }

    /// The `(band, y, x)` starlight over the star's spectrum, flattened.
    fn image<'py>(&self, py: Python<'py>) -> Vector<'py, f32> {
        self.fitted.image().into_pyarray(py)
    }

    /// The index of the channel, the pixel and the residual of each bad sample.
    fn outliers<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, usize>, Vector<'py, usize>, Vector<'py, f32>)> {
        let found = run(py, |workers| self.fitted.outliers(workers))?;
        let (channels, pixels, residuals): (Vec<_>, Vec<_>, Vec<_>) = found.into_iter().collect();
        Ok((
            channels.into_pyarray(py),
            pixels.into_pyarray(py),
            residuals.into_pyarray(py),
        ))
    }

    /// Returns the information by `(band, y, x)`, flattened, and by channel.
    fn add_to<'py>(
        &self,
        py: Python<'py>,
        mut stack: PyReadwriteArray3<f32>,
        angle: f64,
        center: [f64; 2],
    ) -> PyResult<(Vector<'py, f32>, Vector<'py, f32>)> {
        let (motion, sky) = (
            Motion {
                angle,
                from: center,
                to: center,
            },
            stack.as_slice_mut()?.as_chunks_mut().0,
        );
        let added = run(py, |workers| {
            stack::add(workers, &self.fitted, &self.star, motion, sky)
        })?;
        Ok((
            added.by_pixel.into_pyarray(py),
            added.by_channel.into_pyarray(py),
        ))
    }
}

/// Writes the `(pixel, channel)` filtered stack to `out`.
#[pyfunction]
fn filter_stack(
    py: Python,
    mut stack: PyReadwriteArray3<f32>,
    bands: Vec<usize>,
    kernels: PyReadonlyArray3<f32>,
    probes: PyReadonlyArray3<f32>,
    ghosts: PyReadonlyArray3<f32>,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let shape = probes.shape();
    check(
        ghosts.shape() == shape
            && kernels.shape()[0] == shape[0]
            && bands.iter().all(|&band| band < shape[0]),
        "the filter does not match the bands",
    )?;
    let filter = stack::SpatialFilter {
        bands: &bands,
        kernels: elements(&kernels)?,
        side: kernels.shape()[2],
        probes: elements(&probes)?,
        ghosts: elements(&ghosts)?,
    };
    let (sky, out) = (
        stack.as_slice_mut()?.as_chunks_mut().0,
        out.as_slice_mut()?.as_chunks_mut().0,
    );
    run(py, |workers| {
        stack::filter(workers, sky, shape[2], &filter, out)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BLOCK", residuals::BLOCK)?;
    module.add_class::<Residuals>()?;
    module.add_function(wrap_pyfunction!(filter_stack, module)?)
}
