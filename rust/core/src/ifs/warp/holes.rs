//! Missing pixels: filled before an image moves, so that they do not spread, and put back after.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Motion, Shapes, pixel_at};

/// One pattern of missing pixels. Neighbouring planes usually share theirs.
struct Pattern {
    missing: Vec<bool>,
    /// Each missing pixel with four known neighbours to average, from the rim of a hole inward.
    fills: Vec<(u32, [u32; 4])>,
    blanked: Vec<u32>,
}

/// The patterns of a group of planes.
#[derive(Default)]
pub struct Holes {
    patterns: Vec<Pattern>,
    of_plane: Vec<Option<usize>>,
}

impl Pattern {
    fn new(image: &[f32], shapes: Shapes, motion: Motion) -> Self {
        let missing: Vec<bool> = image.iter().map(|value| value.is_nan()).collect();
        let (height, width) = shapes.input;
        let neighbours = |pixel: usize| {
            let (y, x) = (pixel / width, pixel % width);
            let sides = [
                (x > 0, -1),
                (x + 1 < width, 1),
                (y > 0, -(width as isize)),
                (y + 1 < height, width as isize),
            ];
            sides
                .into_iter()
                .filter(|side| side.0)
                .map(move |side| pixel.wrapping_add_signed(side.1))
        };
        let holes = || (0..image.len()).filter(|&pixel| missing[pixel]);
        let mut rim: Vec<usize> = holes()
            .filter(|&pixel| neighbours(pixel).any(|other| !missing[other]))
            .collect();
        let (mut unknown, mut fills) = (missing.clone(), Vec::new());
        while !rim.is_empty() {
            for &pixel in &rim {
                let mut known = neighbours(pixel).filter(|&other| !unknown[other]).cycle();
                fills.push((
                    pixel as u32,
                    [(); 4].map(|()| known.next().unwrap_or(pixel) as u32),
                ));
            }
            rim.iter().for_each(|&pixel| unknown[pixel] = false);
            rim = rim
                .iter()
                .flat_map(|&pixel| neighbours(pixel))
                .filter(|&other| unknown[other])
                .collect();
            rim.sort_unstable();
            rim.dedup();
        }
        // Looking only backward would lose a lone hole that is no output pixel's nearest.
        let (forward, backward) = (motion.mapping(), motion.reversed().mapping());
        let mut blanked: Vec<u32> = holes()
            .filter_map(|pixel| {
                pixel_at(
                    forward((pixel % width) as f64, (pixel / width) as f64),
                    shapes.output,
                )
            })
            .map(|pixel| pixel as u32)
            .collect();
        let (height, width) = shapes.output;
        for y in 0..height {
            let from_hole = |&x: &usize| {
                pixel_at(backward(x as f64, y as f64), shapes.input)
                    .is_some_and(|pixel| missing[pixel])
            };
            blanked.extend((0..width).filter(from_hole).map(|x| (y * width + x) as u32));
        }
        Self {
            missing,
            fills,
            blanked,
        }
    }
}

impl Holes {
    /// Fills every NaN in `images` from the pixels around it.
    pub fn fill<S: Simd>(&mut self, simd: S, images: &mut [f32], shapes: Shapes, motion: Motion) {
        fill(simd, self, images, shapes, motion);
    }

    /// Marks the places that the holes moved to, in planes of `pixels` each.
    pub fn restore(&self, out: &mut [f32], pixels: usize) {
        for (plane, pattern) in out.chunks_exact_mut(pixels).zip(&self.of_plane) {
            for &pixel in pattern
                .iter()
                .flat_map(|&index| &self.patterns[index].blanked)
            {
                plane[pixel as usize] = f32::NAN;
            }
        }
    }
}

#[simd]
fn fill<S: Simd>(_: S, holes: &mut Holes, images: &mut [f32], shapes: Shapes, motion: Motion) {
    holes.patterns.clear();
    holes.of_plane.clear();
    for image in images.chunks_exact_mut(shapes.input.0 * shapes.input.1) {
        if !image.iter().fold(false, |any, value| any | value.is_nan()) {
            holes.of_plane.push(None);
            continue;
        }
        let repeats = holes.patterns.last().is_some_and(|last| {
            image
                .iter()
                .zip(&last.missing)
                .fold(true, |same, (value, &missing)| {
                    same & (value.is_nan() == missing)
                })
        });
        if !repeats {
            holes.patterns.push(Pattern::new(image, shapes, motion));
        }
        let index = holes.patterns.len() - 1;
        holes.of_plane.push(Some(index));
        let fills = &holes.patterns[index].fills;
        if fills.is_empty() {
            image.fill(0.0);
        }
        for (pixel, known) in fills {
            image[*pixel as usize] = known
                .iter()
                .map(|&other| 0.25 * image[other as usize])
                .sum();
        }
    }
}
