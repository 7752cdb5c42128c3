//! Long tables of plain numbers, to and from text.

use fearless_simd::{Level, dispatch, prelude::*};
use memchr::{memchr, memchr_iter, memchr2};

use super::decimal::leading_number;
use crate::{Result, Workers, require};

const BYTES_PER_ITEM: usize = 1 << 15;
const ROWS_PER_ITEM: usize = 2048;

/// A text in runs of whole lines, each with its count of them.
#[derive(Debug)]
pub struct Lines<'a>(Vec<(&'a [u8], usize)>);

/// The lines that were not read as numbers.
#[derive(Debug, Default)]
pub struct Others {
    /// Where each is in the text, from 0.
    pub indices: Vec<usize>,
    /// Each, with a newline after it.
    pub text: Vec<u8>,
}

impl<'a> Lines<'a> {
    /// Splits at LF, CR LF or CR, so a text that ends in one has an empty last line.
    pub fn new(workers: &Workers, mut text: &'a [u8]) -> Result<Self> {
        let mut runs = Vec::new();
        // The first run is short, since it is read alone.
        let mut size = BYTES_PER_ITEM / 16;
        while let Some(end) = (text.get(size..)).and_then(|after| memchr(b'\n', after)) {
            let run;
            (run, text) = text.split_at(size + end + 1);
            runs.push((run, 0));
            size = BYTES_PER_ITEM;
        }
        runs.push((text, 1));
        let counted = |(run, unended): (&'a [u8], usize)| {
            let lone = memchr_iter(b'\r', run).filter(|at| run.get(at + 1) != Some(&b'\n'));
            (
                run,
                unended + lone.count() + memchr_iter(b'\n', run).count(),
            )
        };
        Ok(Self(workers.map(runs.into_iter(), counted)?))
    }

    /// The number of lines.
    pub fn count(&self) -> usize {
        self.0.iter().map(|&(_, count)| count).sum()
    }

    /// Fills `out`, by column and line, from each line that is just one number for each column.
    ///
    /// The first `spared` such lines count among the others. A space as `delimiter` stands for any
    /// blanks.
    pub fn parse(
        &self,
        workers: &Workers,
        delimiter: u8,
        mut spared: usize,
        out: &mut [f64],
    ) -> Result<Others> {
        require(
            !out.is_empty() && out.len().is_multiple_of(self.count()),
            "the output must have a column, and a place for each line",
        )?;
        let mut columns: Vec<&mut [f64]> = out.chunks_exact_mut(self.count()).collect();
        let (mut items, mut first, mut others) = (Vec::new(), 0, Others::default());
        for &(run, count) in &self.0 {
            let parts = columns
                .iter_mut()
                .filter_map(|rest| rest.split_off_mut(..count));
            let item = (run, first, parts.collect());
            if spared > 0 {
                others.append(parse_run(item, delimiter, &mut spared));
            } else {
                items.push(item);
            }
            first += count;
        }
        let later = workers.map(items.into_iter(), |item| parse_run(item, delimiter, &mut 0))?;
        later.into_iter().for_each(|part| others.append(part));
        Ok(others)
    }
}

impl Others {
    fn append(&mut self, later: Self) {
        self.indices.extend(later.indices);
        self.text.extend(later.text);
    }
}

/// A run's text, the index of its first line, and its part of each column.
type Run<'a> = (&'a [u8], usize, Vec<&'a mut [f64]>);

fn parse_run(run: Run, delimiter: u8, spared: &mut usize) -> Others {
    dispatch!(Level::new(), simd => parse_lines(simd, run, delimiter, spared))
}

#[inline(always)]
fn parse_lines<S: Simd>(
    simd: S,
    (mut text, first, mut columns): Run,
    delimiter: u8,
    spared: &mut usize,
) -> Others {
    let mut others = Others::default();
    for line in 0..columns[0].len() {
        text = match parse_line(simd, text, delimiter, &mut columns, line) {
            Some(end) if *spared == 0 => end,
            parsed => {
                *spared -= usize::from(parsed.is_some());
                let (other, end) = text.split_at(memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
                others.indices.push(first + line);
                others.text.extend(other);
                others.text.push(b'\n');
                end
            }
        };
        if let [b'\r', b'\n', rest @ ..] | [_, rest @ ..] = text {
            text = rest;
        }
    }
    others
}

/// The text from the line's end onward, if the line is plain.
#[inline(always)]
fn parse_line<'a, S: Simd>(
    simd: S,
    mut text: &'a [u8],
    delimiter: u8,
    columns: &mut [&mut [f64]],
    line: usize,
) -> Option<&'a [u8]> {
    let skip_blanks = |bytes: &mut &[u8]| {
        let length = bytes.len();
        while let [first, rest @ ..] = *bytes
            && (*first == b' ' || (*first == b'\t' && delimiter != b'\t'))
        {
            *bytes = rest;
        }
        bytes.len() < length
    };
    for (index, column) in columns.iter_mut().enumerate() {
        match text {
            // Most cells follow their delimiter at once.
            [first, b'!'..=u8::MAX, ..] if *first == delimiter && index > 0 => text = &text[1..],
            _ => {
                let parted = skip_blanks(&mut text) && delimiter == b' ';
                if index > 0 && !parted {
                    text = text.strip_prefix(&[delimiter])?;
                    skip_blanks(&mut text);
                }
            }
        }
        let (value, length) = leading_number(simd, text)?;
        (column[line], text) = (value, &text[length..]);
    }
    skip_blanks(&mut text);
    matches!(text, [] | [b'\n' | b'\r', ..]).then_some(text)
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
        let (workers, mut out) = (Workers::default(), [0.0; 14]);
        let text = b"a,b\r\n0,0\r1, 2.5D1\r\n3,\n4,5,6\n7,8x\n-1e3,.5";
        let lines = Lines::new(&workers, text).unwrap();
        let others = lines.parse(&workers, b',', 1, &mut out).unwrap();
        assert_eq!(others.indices, [0, 1, 3, 4, 5]);
        assert_eq!(others.text, b"a,b\n0,0\n3,\n4,5,6\n7,8x\n");
        assert_eq!([out[2], out[9], out[6], out[13]], [1.0, 25.0, -1000.0, 0.5]);
    }
}
