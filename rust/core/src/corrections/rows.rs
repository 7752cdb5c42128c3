//! Long tables of plain numbers, to and from text.

use memchr::{memchr, memchr_iter};

use crate::{Result, Workers, require};

const BYTES_PER_ITEM: usize = 1 << 17;
const ROWS_PER_ITEM: usize = 2048;

/// The lines of a text, sorted into those that hold just one row of numbers and the rest.
#[derive(Debug, Default, PartialEq)]
pub struct Sorted<'a> {
    /// The index of each plain line.
    pub plain: Vec<i64>,
    /// Their numbers, row by row.
    pub numbers: Vec<f64>,
    /// Every other line, with its index.
    pub others: Vec<(i64, &'a str)>,
}

/// Parses each line that is `width` numbers between `delimiter`s; a space stands for any blanks.
pub fn parse<'a>(
    workers: &Workers,
    text: &'a str,
    delimiter: u8,
    width: usize,
) -> Result<Sorted<'a>> {
    require(
        delimiter.is_ascii() && width > 0,
        "a table needs a delimiter and a column",
    )?;
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(end) = rest
        .as_bytes()
        .get(BYTES_PER_ITEM..)
        .and_then(|after| memchr(b'\n', after))
    {
        pieces.push(&rest[..BYTES_PER_ITEM + end]);
        rest = &rest[BYTES_PER_ITEM + end + 1..];
    }
    pieces.push(rest);
    let parts = workers.map(pieces.into_iter(), |piece| {
        parse_piece(piece, delimiter, width)
    })?;
    let mut all = Sorted::default();
    all.numbers
        .reserve(parts.iter().map(|part| part.numbers.len()).sum());
    for part in parts {
        let before = (all.plain.len() + all.others.len()) as i64;
        all.plain
            .extend(part.plain.iter().map(|index| before + index));
        all.others.extend(
            part.others
                .iter()
                .map(|&(index, line)| (before + index, line)),
        );
        all.numbers.extend(part.numbers);
    }
    Ok(all)
}

fn parse_piece(text: &str, delimiter: u8, width: usize) -> Sorted<'_> {
    let (mut sorted, mut start) = (Sorted::default(), 0);
    for (index, end) in (0..).zip(memchr_iter(b'\n', text.as_bytes()).chain([text.len()])) {
        let (line, known) = (&text[start..end], sorted.numbers.len());
        if parse_line(line.as_bytes(), delimiter, &mut sorted.numbers).is_some()
            && sorted.numbers.len() == known + width
        {
            sorted.plain.push(index);
        } else {
            sorted.numbers.truncate(known);
            sorted.others.push((index, line));
        }
        start = end + 1;
    }
    sorted
}

fn parse_line(mut line: &[u8], delimiter: u8, numbers: &mut Vec<f64>) -> Option<()> {
    let unpadded = |mut bytes: &'_ [u8]| {
        let length = bytes.len();
        while let [first, rest @ ..] = bytes
            && (*first == b' ' || (*first == b'\t' && delimiter != b'\t'))
        {
            bytes = rest;
        }
        length - bytes.len()
    };
    loop {
        line = &line[unpadded(line)..];
        let (value, length) = leading_number(line)?;
        numbers.push(value);
        let blanks = unpadded(&line[length..]);
        line = &line[length + blanks..];
        match line {
            [] => return Some(()),
            [first, rest @ ..] if *first == delimiter => line = rest,
            _ if delimiter == b' ' && blanks > 0 => {}
            _ => return None,
        }
    }
}

/// The number that `bytes` starts with, and its length. The exponent may be Fortran's `D`.
fn leading_number(bytes: &[u8]) -> Option<(f64, usize)> {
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

/// A line for each `width` numbers, with spaces between and the fewest digits that read back exactly.
pub fn format(workers: &Workers, numbers: &[f64], width: usize) -> Result<Vec<u8>> {
    require(
        width > 0 && numbers.len().is_multiple_of(width),
        "the rows must be whole",
    )?;
    let parts = workers.map(numbers.chunks(width * ROWS_PER_ITEM), |rows| {
        let (mut text, mut digits) = (Vec::with_capacity(20 * rows.len()), ryu::Buffer::new());
        for row in rows.chunks_exact(width) {
            for (column, &number) in (1..).zip(row) {
                text.extend(digits.format(number).as_bytes());
                text.push(if column == width { b'\n' } else { b' ' });
            }
        }
        text
    })?;
    Ok(parts.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_rows_of_numbers_are_plain() {
        let text = "a,b\n1, 2.5D1\n3,\n4,5,6\n7,8x\n-1e3,.5";
        let sorted = parse(&Workers::default(), text, b',', 2).unwrap();
        assert_eq!(sorted.plain, [1, 5]);
        assert_eq!(sorted.numbers, [1.0, 25.0, -1000.0, 0.5]);
        assert_eq!(sorted.others[1], (2, "3,"));
    }
}
