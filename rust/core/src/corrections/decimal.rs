//! The number at the start of some text, correctly rounded.

use fearless_simd::{i8x32, prelude::*, u8x32, u16x16, u32x8, u64x4};

/// Those that a double holds exactly, each with its inverse.
const POWERS_OF_TEN: [(f64, f64); 23] = {
    let mut powers = [(1.0, 1.0); 23];
    let mut n = 1;
    while n < powers.len() {
        let power = 10.0 * powers[n - 1].0;
        powers[n] = (power, 1.0 / power);
        n += 1;
    }
    powers
};

/// The number that `bytes` starts with, and its length. The exponent may be Fortran's `D`.
#[inline(always)]
pub fn leading_number<S: Simd>(simd: S, bytes: &[u8]) -> Option<(f64, usize)> {
    plain_decimal(simd, bytes).or_else(|| any_number(bytes))
}

/// Up to 18 digits with no exponent, which is most cells, in half of the library's time.
#[inline(always)]
fn plain_decimal<S: Simd>(simd: S, bytes: &[u8]) -> Option<(f64, usize)> {
    let text: &[u8; 32] = bytes.first_chunk()?;
    let letters = u8x32::from_slice(simd, text);
    // The next cell waits for this one's end, so that is found first, from one comparison.
    let end = (letters - b'-')
        .simd_gt(b'9' - b'-')
        .to_bitmask()
        .trailing_zeros() as usize;
    if *text.get(end)? >= b'A' {
        return None;
    }
    let (digits, inside) = (letters ^ b'0', (1 << end) - 1);
    let sign = letters.simd_eq(b'-').to_bitmask() & 1;
    let point = letters.simd_eq(b'.').to_bitmask() & inside;
    let marks = digits.simd_gt(9).to_bitmask() & inside;
    if (marks != sign | point) | (point.count_ones() > 1) | (marks == inside) {
        return None;
    }
    // The digits move to the right end, and close up over the point.
    let whole = (point | 1 << end).trailing_zeros() as usize;
    let last = end - usize::from(point != 0);
    let place = i8x32::from_fn(simd, |lane| lane as i8 - 32) + last as i8;
    let source = place.simd_ge(whole as i8).select(place + 1, place) & 31;
    let moved: i8x32<S> = digits.swizzle_dyn(source.bitcast::<u8x32<S>>()).bitcast();
    let aligned = place
        .simd_ge(sign as i8)
        .select(moved, i8x32::splat(simd, 0));
    // Each step joins neighbouring groups of digits.
    let pairs = (aligned.bitcast::<u16x16<S>>() * (10 << 8 | 1)) >> 8;
    let fours: u64x4<S> = ((pairs.bitcast::<u32x8<S>>() * (100 << 16 | 1)) >> 16).bitcast();
    let eights = |group: usize| fours[group].wrapping_mul(10_000 << 32 | 1) >> 32;
    let mut integer = eights(2) * 100_000_000 + eights(3);
    if end > 16 {
        if fours[0] != 0 || eights(1) >= 100 {
            return None;
        }
        integer += eights(1) * 10_000_000_000_000_000;
    }
    let value = quotient(integer as i64, *POWERS_OF_TEN.get(last - whole)?)?;
    Some((f64::from_bits(value.to_bits() | sign << 63), end))
}

/// The correctly rounded quotient, unless it lies too near halfway between two doubles to tell.
#[inline(always)]
fn quotient(integer: i64, (power, inverse): (f64, f64)) -> Option<f64> {
    if integer < 1 << 53 {
        return Some(integer as f64 / power);
    }
    // A double cannot hold this integer, but it can hold each of two parts.
    let (high, low, near) = (
        (integer & !0x7ff) as f64,
        (integer & 0x7ff) as f64,
        integer as f64 * inverse,
    );
    let remainder = (-near).mul_add(power, high) + low;
    let [below, above] =
        [0.999_999, 1.000_001].map(|margin| remainder.mul_add(margin * inverse, near));
    (below.to_bits() == above.to_bits()).then_some(below)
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

    /// Whether the quick path took the text.
    fn agrees_if_taken(text: &[u8]) -> bool {
        let bits = |(value, length): (f64, usize)| (value.to_bits(), length);
        let found = dispatch!(Level::new(), simd => plain_decimal(simd, text)).map(bits);
        assert!(
            found.is_none() || found == any_number(text).map(bits),
            "{text:?}"
        );
        found.is_some()
    }

    #[test]
    fn any_text_has_the_bits_that_the_library_gives() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
        let letters = b"01234567890123456789012345678901234567890000099..-,eD \n/:\xb5";
        let mut text = || [(); 33].map(|()| letters[random.next_u32() as usize % letters.len()]);
        assert!((0..50_000).filter(|_| agrees_if_taken(&text())).count() > 15_000);
    }

    #[test]
    fn long_decimals_and_ties_round_as_in_the_library() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(4);
        let mut text = |case: usize| {
            let digits = format!("{:023}", random.next_u64() >> (5 + case % 8));
            let (whole, fraction) = digits.split_at(1 + case % 23);
            format!("{whole}.{fraction}{:10}", "")
        };
        assert!(
            (0..100_000)
                .filter(|&case| agrees_if_taken(text(case).as_bytes()))
                .count()
                > 90_000
        );
    }
}
