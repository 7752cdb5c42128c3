//! Rotation as exact quarter turns and three shears, each a phase ramp along one axis.

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rustfft::num_complex::{Complex32, Complex64};
use rustfft::{Fft, FftPlanner};

use super::{Motion, Shapes, covered};

/// Empty pixels between an image and its periodic copy.
const GUARD: f64 = 4.0;

/// Plans and buffers that one thread reuses.
pub struct Shears {
    planner: FftPlanner<f32>,
    shears: [Shear; 3],
    rows: Vec<Complex32>,
    columns: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl Default for Shears {
    fn default() -> Self {
        Self {
            planner: FftPlanner::new(),
            shears: Default::default(),
            rows: Vec::new(),
            columns: Vec::new(),
            scratch: Vec::new(),
        }
    }
}

#[derive(Default)]
struct Shear {
    transforms: Vec<Arc<dyn Fft<f32>>>,
    phases: Vec<Complex32>,
}

impl Shear {
    /// Prepares to read line `i`, of `lines`, at `first + i · slope` pixels further on.
    #[inline(always)]
    fn plan(
        &mut self,
        planner: &mut FftPlanner<f32>,
        length: usize,
        lines: usize,
        first: f64,
        slope: f64,
    ) {
        self.transforms = vec![
            planner.plan_fft_forward(length),
            planner.plan_fft_inverse(length),
        ];
        let half = length / 2;
        let powers = |shift: f64, start: f64| -> Vec<Complex64> {
            let step = Complex64::cis(TAU * shift / length as f64);
            std::iter::successors(Some(start.into()), |last| Some(last * step))
                .take(half + 1)
                .collect()
        };
        let (mut ramp, steps) = (powers(first, 1.0 / length as f64), powers(slope, 1.0));
        self.phases.resize(lines * length, Complex32::ZERO);
        for line in self.phases.chunks_exact_mut(length) {
            let (positive, negative) = line.split_at_mut(half + 1);
            for ((phase, exact), step) in positive.iter_mut().zip(&mut ramp).zip(&steps) {
                *phase = Complex32::new(exact.re as f32, exact.im as f32);
                *exact *= step;
            }
            // A Hermitian ramp keeps real images real, so two can share one complex transform.
            positive[half].im = 0.0;
            for (phase, mirror) in negative.iter_mut().rev().zip(&positive[1..]) {
                *phase = mirror.conj();
            }
        }
    }

    #[inline(always)]
    fn apply(&self, lines: &mut [Complex32], scratch: &mut Vec<Complex32>) {
        let [forward, inverse] = &self.transforms[..] else {
            return;
        };
        scratch.resize(
            forward
                .get_inplace_scratch_len()
                .max(inverse.get_inplace_scratch_len()),
            Complex32::ZERO,
        );
        let batch = 8 * forward.len();
        for (lines, phases) in lines.chunks_mut(batch).zip(self.phases.chunks(batch)) {
            forward.process_with_scratch(lines, scratch);
            lines
                .iter_mut()
                .zip(phases)
                .for_each(|(value, phase)| *value *= phase);
            inverse.process_with_scratch(lines, scratch);
        }
    }
}

/// The next length of the form 8 · 2^a · 3^b, which transforms quickly.
fn fast_length(least: f64) -> usize {
    let least = least.ceil() as usize;
    let with_threes = [8, 24, 72, 216].map(|base| base * least.div_ceil(base).next_power_of_two());
    with_threes.into_iter().fold(usize::MAX, usize::min)
}

/// The lowest and highest of `x + slope · y` over a rectangle.
fn extent(x: [f64; 2], slope: f64, y: [f64; 2]) -> [f64; 2] {
    let (a, b) = (slope * y[0], slope * y[1]);
    [x[0] + a.min(b), x[1] + a.max(b)]
}

/// `to[x][y] = from[y][x]` for `y < lines` and `x < count`, between rows of the given lengths.
#[inline(always)]
fn transpose(
    from: &[Complex32],
    from_length: usize,
    to: &mut [Complex32],
    to_length: usize,
    lines: usize,
    count: usize,
) {
    const STRIP: usize = 4;
    let whole = lines - lines % STRIP;
    for y in (0..whole).step_by(STRIP) {
        let strip: [&[Complex32]; STRIP] =
            std::array::from_fn(|i| &from[(y + i) * from_length..][..count]);
        for x in 0..count {
            to[x * to_length + y..][..STRIP].copy_from_slice(&[
                strip[0][x],
                strip[1][x],
                strip[2][x],
                strip[3][x],
            ]);
        }
    }
    for y in whole..lines {
        for x in 0..count {
            to[x * to_length + y] = from[y * from_length + x];
        }
    }
    for line in to.chunks_exact_mut(to_length).take(count) {
        line[lines..].fill(Complex32::ZERO);
    }
}

/// The mean of the outermost pixels. It is taken off first, so that padding makes no step.
fn border_level(image: &[f32], width: usize) -> f32 {
    let sides = image
        .chunks_exact(width)
        .flat_map(|row| [row[0], row[width - 1]]);
    let ends = image[..width]
        .iter()
        .chain(&image[image.len() - width..])
        .copied();
    (sides.chain(ends).map(f64::from).sum::<f64>() / (2 * (width + image.len() / width)) as f64)
        as f32
}

/// Moves `images`, which hold no NaN, into `out`.
#[simd]
pub fn turn<S: Simd>(
    _: S,
    work: &mut Shears,
    images: &[f32],
    shapes: Shapes,
    motion: Motion,
    out: &mut [f32],
) {
    let (quarters, rest) = motion.quarters();
    // After the quarter turns, pixel (x, y) is `origin + x · step[0] + y · step[1]` of the input.
    let (mut height, mut width) = shapes.input;
    let (mut origin, mut step, mut center) = (0_isize, [1, width as isize], motion.from);
    for _ in 0..quarters {
        origin += (height as isize - 1) * step[1];
        step = [-step[1], step[0]];
        center = [(height - 1) as f64 - center[1], center[0]];
        (height, width) = (width, height);
    }
    // With positions from the centre, out(x, y) = in(X(Y(X(x, y)))) for the shears
    // X(x, y) = (x + across · y, y) and Y(x, y) = (x, y + down · x).
    let (across, down) = ((rest / 2.0).tan(), -rest.sin());
    let (out_height, out_width) = shapes.output;
    let range = |size: usize, center: f64| [-center, (size - 1) as f64 - center];
    let (in_x, in_y) = (range(width, center[0]), range(height, center[1]));
    let (out_x, out_y) = (
        range(out_width, motion.to[0]),
        range(out_height, motion.to[1]),
    );
    let (held, wanted) = (extent(in_x, -across, in_y), extent(out_x, across, out_y));
    let left = in_x[0] + (held[0].min(wanted[0]) - in_x[0] - GUARD / 2.0).floor();
    let length_x = fast_length(
        (held[1].max(wanted[1]) - left + 1.0 + GUARD / 2.0).max(width.max(out_width) as f64),
    );
    let read_y = extent(out_y, down, [left, left + (length_x - 1) as f64]);
    let span_y = (read_y[1] - in_y[0]).max(in_y[1] - read_y[0]) + 1.0 + GUARD;
    let length_y = fast_length(span_y.max(height.max(out_height) as f64));
    let Shears {
        planner,
        shears,
        rows,
        columns,
        scratch,
    } = work;
    shears[0].plan(
        planner,
        length_x,
        height,
        left + across * in_y[0] - in_x[0],
        across,
    );
    shears[1].plan(
        planner,
        length_y,
        length_x,
        out_y[0] + down * left - in_y[0],
        down,
    );
    shears[2].plan(
        planner,
        length_x,
        out_height,
        out_x[0] + across * out_y[0] - left,
        across,
    );
    rows.resize(height.max(out_height) * length_x, Complex32::ZERO);
    columns.resize(length_x * length_y, Complex32::ZERO);

    let backward = motion.reversed().mapping();
    let covered = covered(shapes, backward);
    let (size, out_size) = (height * width, out_height * out_width);
    for (pair, out) in images.chunks(2 * size).zip(out.chunks_mut(2 * out_size)) {
        let pair = [&pair[..size], &pair[pair.len() - size..]];
        let levels = pair.map(|image| border_level(image, shapes.input.1));
        // Equal scales keep a bright plane's rounding errors out of a faint partner.
        let scales = [0, 1].map(|i| {
            let bits = pair[i]
                .iter()
                .fold(0, |top, value| top.max((value - levels[i]).abs().to_bits()));
            f32::from_bits(bits).max(f32::MIN_POSITIVE)
        });
        let inverse = scales.map(f32::recip);
        let pack = |a: f32, b: f32| {
            Complex32::new((a - levels[0]) * inverse[0], (b - levels[1]) * inverse[1])
        };
        for (y, row) in rows.chunks_exact_mut(length_x).take(height).enumerate() {
            let start = origin + y as isize * step[1];
            if step[0] == 1 {
                let source = pair[0][start as usize..]
                    .iter()
                    .zip(&pair[1][start as usize..]);
                row[..width]
                    .iter_mut()
                    .zip(source)
                    .for_each(|(value, (&a, &b))| *value = pack(a, b));
            } else {
                for (x, value) in row[..width].iter_mut().enumerate() {
                    let pixel = (start + x as isize * step[0]) as usize;
                    *value = pack(pair[0][pixel], pair[1][pixel]);
                }
            }
            row[width..].fill(Complex32::ZERO);
        }
        shears[0].apply(&mut rows[..height * length_x], scratch);
        transpose(rows, length_x, columns, length_y, height, length_x);
        shears[1].apply(columns, scratch);
        transpose(columns, length_y, rows, length_x, length_x, out_height);
        shears[2].apply(&mut rows[..out_height * length_x], scratch);
        for (part, plane) in out.chunks_exact_mut(out_size).enumerate() {
            let lines = plane
                .chunks_exact_mut(out_width)
                .zip(rows.chunks_exact(length_x));
            for ((line, row), covered) in lines.zip(&covered) {
                line.fill(f32::NAN);
                for (value, turned) in line[covered.clone()].iter_mut().zip(&row[covered.clone()]) {
                    *value =
                        if part == 0 { turned.re } else { turned.im } * scales[part] + levels[part];
                }
            }
        }
    }
}
