//! One `(channel, y, x)` cube, read in place whatever its strides, alignment and byte order.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, f64x8, prelude::*, u8x64};
use fearless_simd_macros::simd;

use crate::{Result, Workers, require};

/// How samples are stored.
#[derive(Clone, Copy)]
pub struct Encoding {
    /// 64-bit floats rather than 32-bit ones.
    pub double: bool,
    /// In the other byte order than this machine's.
    pub swapped: bool,
}

impl Encoding {
    /// Bytes in a sample.
    pub fn size(self) -> usize {
        if self.double { 8 } else { 4 }
    }

    #[inline(always)]
    fn decode(self, bytes: &[u8]) -> f32 {
        let value = if self.double {
            let bits: u64 = bytemuck::pod_read_unaligned(&bytes[..8]);
            f64::from_bits(if self.swapped {
                bits.swap_bytes()
            } else {
                bits
            }) as f32
        } else {
            let bits: u32 = bytemuck::pod_read_unaligned(&bytes[..4]);
            f32::from_bits(if self.swapped {
                bits.swap_bytes()
            } else {
                bits
            })
        };
        if value.is_finite() { value } else { f32::NAN }
    }
}

/// A view of a cube. Pixels are numbered row by row, and infinities read as NaN.
#[derive(Clone, Copy)]
pub struct Exposure<'a> {
    /// Memory that holds every sample.
    pub bytes: &'a [u8],
    /// The offset of sample `[0, 0, 0]`.
    pub origin: usize,
    /// Channels, rows and columns.
    pub shape: [usize; 3],
    /// The steps along those axes, in bytes.
    pub strides: [isize; 3],
    /// How samples are stored.
    pub encoding: Encoding,
}

impl<'a> Exposure<'a> {
    /// The number of pixels in a channel.
    pub fn pixels(&self) -> usize {
        self.shape[1] * self.shape[2]
    }

    #[inline(always)]
    fn offset(&self, channel: usize, y: usize, x: usize) -> usize {
        let [a, b, c] = self.strides;
        self.origin
            .wrapping_add_signed(channel as isize * a + y as isize * b + x as isize * c)
    }

    /// One sample.
    #[inline(always)]
    pub fn value(&self, channel: usize, y: usize, x: usize) -> f32 {
        self.encoding
            .decode(&self.bytes[self.offset(channel, y, x)..])
    }

    fn planes_are_contiguous(&self) -> bool {
        let size = self.encoding.size();
        self.strides[1..] == [(self.shape[2] * size) as isize, size as isize]
    }

    /// The stored bytes from one pixel onward, if a channel is one unbroken run.
    #[inline(always)]
    pub(super) fn raw(&self, channel: usize, pixel: usize) -> Option<&'a [u8]> {
        self.planes_are_contiguous()
            .then(|| &self.bytes[self.offset(channel, 0, 0) + self.encoding.size() * pixel..])
    }

    /// Sixteen samples from `(x, y)` along a row. Those past its end are arbitrary.
    #[inline(always)]
    pub(super) fn sixteen<S: Simd>(
        &self,
        simd: S,
        channel: usize,
        y: usize,
        x: usize,
    ) -> f32x16<S> {
        let (bytes, swapped) = (
            &self.bytes[self.offset(channel, y, x)..],
            self.encoding.swapped,
        );
        match (self.strides[2], self.encoding.double) {
            (4, false) if bytes.len() >= 64 => {
                vector::<S, 4>(simd, bytes, byte_order::<S, 4>(simd, swapped))
            }
            (8, true) if bytes.len() >= 128 => {
                vector::<S, 8>(simd, bytes, byte_order::<S, 8>(simd, swapped))
            }
            _ => f32x16::from_fn(simd, |i| {
                self.value(channel, y, (x + i).min(self.shape[2] - 1))
            }),
        }
    }

    /// Hints that a run of one channel's pixels will be read soon.
    #[inline(always)]
    pub(super) fn prefetch(&self, channel: usize, pixels: Range<usize>) {
        if self.planes_are_contiguous() {
            let size = self.encoding.size();
            let start = self.offset(channel, 0, 0) + pixels.start * size;
            crate::memory::prefetch(self.bytes[start..].as_ptr(), pixels.len() * size + 63);
        }
    }

    /// Copies a run of one channel's pixels to the start of `out`.
    #[inline(always)]
    pub fn read<S: Simd>(&self, simd: S, channel: usize, pixels: Range<usize>, out: &mut [f32]) {
        if self.planes_are_contiguous() {
            let start = self.offset(channel, 0, 0) + pixels.start * self.encoding.size();
            return decode_run(
                simd,
                self.encoding,
                &self.bytes[start..],
                &mut out[..pixels.len()],
            );
        }
        let width = self.shape[2];
        let (mut y, mut x) = (pixels.start / width, pixels.start % width);
        let mut rest = &mut out[..pixels.len()];
        while !rest.is_empty() {
            let (row, later) = rest.split_at_mut(rest.len().min(width - x));
            if self.strides[2] == self.encoding.size() as isize {
                decode_run(
                    simd,
                    self.encoding,
                    &self.bytes[self.offset(channel, y, x)..],
                    row,
                );
            } else {
                for (value, column) in row.iter_mut().zip(x..) {
                    *value = self.value(channel, y, column);
                }
            }
            (rest, y, x) = (later, y + 1, 0);
        }
    }
}

/// Copies a whole cube into `out`, in C order.
pub fn decode(workers: &Workers, exposure: &Exposure, out: &mut [f32]) -> Result<()> {
    let pixels = exposure.pixels();
    require(
        out.len() == exposure.shape[0] * pixels,
        "the output does not match the cube",
    )?;
    // Items of a few huge pages keep threads from faulting in the same one.
    let group = (1_usize << 20).div_ceil(pixels);
    workers.each(
        out.chunks_mut(group * pixels).enumerate(),
        |(index, planes)| {
            for (channel, plane) in (index * group..).zip(planes.chunks_exact_mut(pixels)) {
                dispatch!(Level::new(), simd => exposure.read(simd, channel, 0..pixels, plane));
            }
        },
    )
}

/// The shuffle that puts the bytes of samples of `SIZE` in this machine's order.
#[inline(always)]
pub(super) fn byte_order<S: Simd, const SIZE: usize>(simd: S, swapped: bool) -> u8x64<S> {
    u8x64::from_fn(simd, |byte| byte as u8 % 16) ^ if swapped { SIZE as u8 - 1 } else { 0 }
}

/// The first sixteen samples of `SIZE` bytes each, infinities included.
#[inline(always)]
pub(super) fn vector<S: Simd, const SIZE: usize>(
    simd: S,
    bytes: &[u8],
    order: u8x64<S>,
) -> f32x16<S> {
    let first = u8x64::from_slice(simd, &bytes[..64]).swizzle_dyn_within_blocks(order);
    if SIZE == 4 {
        return first.bitcast();
    }
    let second = u8x64::from_slice(simd, &bytes[64..128]).swizzle_dyn_within_blocks(order);
    first.bitcast::<f64x8<S>>().narrow(second.bitcast())
}

#[simd]
fn decode_run<S: Simd>(_: S, encoding: Encoding, bytes: &[u8], out: &mut [f32]) {
    // Each arm has a constant encoding, so that its loop vectorises.
    #[inline(always)]
    fn run<const SIZE: usize>(swapped: bool, bytes: &[u8], out: &mut [f32]) {
        let double = SIZE == 8;
        for (value, sample) in out.iter_mut().zip(bytes.as_chunks::<SIZE>().0) {
            *value = Encoding { double, swapped }.decode(sample);
        }
    }
    match (encoding.double, encoding.swapped) {
        (false, false) => run::<4>(false, bytes, out),
        (false, true) => run::<4>(true, bytes, out),
        (true, false) => run::<8>(false, bytes, out),
        (true, true) => run::<8>(true, bytes, out),
    }
}
