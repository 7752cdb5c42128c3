//! The number at the start of some text, correctly rounded.

use fearless_simd::{i8x16, prelude::*, u8x16, u64x2};

const POWERS_OF_TEN: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];

/// The number that `bytes` starts with, and its length. The exponent may be Fortran's `D`.
#[inline(always)]
pub fn leading_number<S: Simd>(simd: S, bytes: &[u8]) -> Option<(f64, usize)> {
    short_decimal(simd, bytes).or_else(|| any_number(bytes))
}

/// Up to 15 characters with no exponent, which is most cells, in half the time.
///
/// The digits and the power of ten are both exact doubles, so their quotient is correctly rounded.
#[inline(always)]
fn short_decimal<S: Simd>(simd: S, bytes: &[u8]) -> Option<(f64, usize)> {
    let text: &[u8; 16] = bytes.first_chunk()?;
    let letters = u8x16::from_slice(simd, text);
    // The next cell waits for this one's end, so that is found first, from one comparison.
    let end = (letters - b'-')
        .simd_gt(b'9' - b'-')
        .to_bitmask()
        .trailing_zeros() as usize;
    if *text.get(end)? >= b'A' {
        return None;
    }
    let (digits, sign) = (letters ^ b'0', letters.simd_eq(b'-').to_bitmask() & 1);
    let inside = (1 << end) - 1;
    let (marks, point) = (
        digits.simd_gt(9).to_bitmask() & inside,
        letters.simd_eq(b'.').to_bitmask() & inside,
    );
    if (marks != sign | point) | (point.count_ones() > 1) | (marks == inside) {
        return None;
    }
    // The digits move to the right end, and close up over the point.
    let whole = (point | 1 << end).trailing_zeros() as usize;
    let last = end - usize::from(point != 0);
    let place = i8x16::from_fn(simd, |lane| lane as i8 - 16) + last as i8;
    let source = place.simd_ge(whole as i8).select(place + 1, place) & 15;
    let moved: i8x16<S> = digits.swizzle_dyn(source.bitcast::<u8x16<S>>()).bitcast();
    let eights: u64x2<S> = place
        .simd_ge(sign as i8)
        .select(moved, i8x16::splat(simd, 0))
        .bitcast();
    let integer = eight_digits(eights[0]) * 100_000_000 + eight_digits(eights[1]);
    let value = integer as i64 as f64 / POWERS_OF_TEN[(last - whole) & 15];
    Some((f64::from_bits(value.to_bits() | sign << 63), end))
}

/// The integer whose digits are these bytes. Each step joins neighbouring groups of them.
#[inline(always)]
fn eight_digits(digits: u64) -> u64 {
    let pairs = (u64::from_le(digits).wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

fn any_number(bytes: &[u8]) -> Option<(f64, usize)> {
    let (value, length) = fast_float2::parse_partial(bytes).ok()?;
    if !matches!(bytes.get(length), Some(b'D' | b'd')) {
        return Some((value, length));
    }
    let mut copy = [0; 40];
    let copy = &mut copy[..bytes.len().min(40)];
    copy.copy_from_slice(&bytes[..copy.len()]);
    *copy.get_mut(length)? = b'e';
    fast_float2::parse_partial(copy).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    #[test]
    fn a_short_decimal_has_the_bits_that_the_library_gives() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
        let letters = b"01234567890123456789012345678900099..-,eD \n/:\xb5";
        let mut short = 0;
        for _ in 0..100_000 {
            let text = [(); 20].map(|()| letters[random.next_u32() as usize % letters.len()]);
            if let Some((value, length)) =
                dispatch!(Level::new(), simd => short_decimal(simd, &text))
            {
                let expected = any_number(&text).map(|(value, length)| (value.to_bits(), length));
                assert_eq!(Some((value.to_bits(), length)), expected, "{text:?}");
                short += 1;
            }
        }
        assert!(short > 30_000);
    }
}
