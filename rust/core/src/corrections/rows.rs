//! Long tables of plain numbers, to and from text.

use memchr::{memchr, memchr_iter};
use ndarray::{ArrayViewMut1, ArrayViewMut2, Axis};

use crate::{Result, Workers, require};

const BYTES_PER_ITEM: usize = 1 << 16;
const ROWS_PER_ITEM: usize = 2048;

/// A text in runs of whole lines, each with its count of them.
#[derive(Debug)]
pub struct Lines<'a>(Vec<(&'a str, usize)>);

impl<'a> Lines<'a> {
    /// Splits at newlines, so a text that ends in one has an empty last line.
    pub fn new(mut text: &'a str) -> Self {
        let counted = |run: &'a str| (run, 1 + memchr_iter(b'\n', run.as_bytes()).count());
        let mut runs = Vec::new();
        while let Some(end) = text
            .as_bytes()
            .get(BYTES_PER_ITEM..)
            .and_then(|after| memchr(b'\n', after))
        {
            runs.push(counted(&text[..BYTES_PER_ITEM + end]));
            text = &text[BYTES_PER_ITEM + end + 1..];
        }
        runs.push(counted(text));
        Self(runs)
    }

    /// The number of lines.
    pub fn count(&self) -> usize {
        self.0.iter().map(|&(_, count)| count).sum()
    }

    /// Fills `out`, by column and line, from each line that is just one number for each column.
    ///
    /// Returns the other lines, with their indices. A space as `delimiter` stands for any blanks.
    pub fn parse(
        &self,
        workers: &Workers,
        delimiter: u8,
        mut out: ArrayViewMut2<f64>,
    ) -> Result<Vec<(usize, &'a str)>> {
        require(
            out.nrows() > 0 && out.ncols() == self.count(),
            "the output must have a column, and a place for each line",
        )?;
        let (mut items, mut first) = (Vec::new(), 0);
        for &(run, count) in &self.0 {
            let part;
            (part, out) = out.split_at(Axis(1), count);
            items.push((run, first, part));
            first += count;
        }
        let others = workers.map(items.into_iter(), |(run, first, part)| {
            parse_run(run, first, delimiter, part)
        })?;
        Ok(others.concat())
    }
}

fn parse_run<'a>(
    text: &'a str,
    first: usize,
    delimiter: u8,
    mut out: ArrayViewMut2<f64>,
) -> Vec<(usize, &'a str)> {
    let (mut others, mut start) = (Vec::new(), 0);
    let ends = memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    for (index, end) in ends.enumerate() {
        let line = &text[start..end];
        if parse_line(line.as_bytes(), delimiter, out.column_mut(index)).is_none() {
            others.push((first + index, line));
        }
        start = end + 1;
    }
    others
}

fn parse_line(mut line: &[u8], delimiter: u8, mut out: ArrayViewMut1<f64>) -> Option<()> {
    let skip_blanks = |bytes: &mut &[u8]| {
        let length = bytes.len();
        while let [first, rest @ ..] = *bytes
            && (*first == b' ' || (*first == b'\t' && delimiter != b'\t'))
        {
            *bytes = rest;
        }
        bytes.len() < length
    };
    for column in 0..out.len() {
        let parted = skip_blanks(&mut line) && delimiter == b' ';
        if column > 0 && !parted {
            line = line.strip_prefix(&[delimiter])?;
            skip_blanks(&mut line);
        }
        let (value, length) = leading_number(line)?;
        (out[column], line) = (value, &line[length..]);
    }
    skip_blanks(&mut line);
    line.is_empty().then_some(())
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
        let mut out = ndarray::Array2::zeros((2, 6));
        let others = Lines::new(text).parse(&Workers::default(), b',', out.view_mut());
        let expected = [(0, "a,b"), (2, "3,"), (3, "4,5,6"), (4, "7,8x")];
        assert_eq!(others.unwrap(), expected);
        assert_eq!(out.column(1).to_vec(), [1.0, 25.0]);
        assert_eq!(out.column(5).to_vec(), [-1000.0, 0.5]);
    }
}
