//! The primary image of a FITS file: chosen keywords, and a window of its pixels.
//!
//! A visit has up to tens of thousands of files with about 700 cards each, of which a few dozen
//! matter. General FITS libraries spend most of their time on the others.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use fearless_simd::{Level, dispatch};

use crate::{Error, Result, Workers, require};

const CARD: usize = 80;
const BLOCK: usize = 2880;
const MOST_HEADER_BLOCKS: usize = 1000;
const LAYOUT: [&str; 8] = [
    "BITPIX", "NAXIS", "NAXIS1", "NAXIS2", "NAXIS3", "BSCALE", "BZERO", "BLANK",
];

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn naming(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Input(format!("{}: {cause}", path.display()))
}

/// The value of a card.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// There is no such card, or it holds neither a number nor text.
    #[default]
    Missing,
    /// An integer or a real number.
    Number(f64),
    /// A quoted string, without its trailing blanks.
    Text(String),
}

impl Value {
    fn parse(field: &[u8]) -> Self {
        let field = String::from_utf8_lossy(field);
        if let Some(quoted) = field.trim_start().strip_prefix('\'') {
            let mut text = String::new();
            let mut letters = quoted.chars().peekable();
            while let Some(letter) = letters.next() {
                if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
                    break;
                }
                text.push(letter);
            }
            return Self::Text(text.trim_end().to_owned());
        }
        let digits = field.split('/').next().unwrap_or_default().trim();
        let number = (digits.parse()).or_else(|_| digits.replace(['D', 'd'], "E").parse());
        number.map_or(Self::Missing, Self::Number)
    }

    /// The value if it is a finite number.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Number(number) if number.is_finite() => Some(number),
            _ => None,
        }
    }
}

/// The keywords to look for, after those of [`LAYOUT`], sorted for searching.
struct Keywords(Vec<(u64, usize)>);

impl Keywords {
    fn new(names: &[String]) -> Self {
        let names = LAYOUT.into_iter().chain(names.iter().map(String::as_str));
        let mut codes: Vec<_> = names.map(|n| Self::code(n.as_bytes())).zip(0..).collect();
        codes.sort_unstable();
        Self(codes)
    }

    fn code(name: &[u8]) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|i| *name.get(i).unwrap_or(&b' ')))
    }

    /// The keywords' values in their first order, and the header's length in bytes.
    fn scan(&self, source: impl Read) -> io::Result<(Vec<Value>, u64)> {
        let mut source = io::BufReader::with_capacity(10 * BLOCK, source);
        let mut values = vec![Value::Missing; self.0.len()];
        let mut block = [0; BLOCK];
        for index in 0..MOST_HEADER_BLOCKS {
            source.read_exact(&mut block).map_err(|e| match e.kind() {
                io::ErrorKind::UnexpectedEof => invalid("truncated, or not a FITS file"),
                _ => e,
            })?;
            if index == 0 && !block.starts_with(b"SIMPLE  =") {
                return Err(invalid("not a FITS file; unpack it if it is compressed"));
            }
            for card in block.chunks_exact(CARD) {
                if card.starts_with(b"END     ") {
                    return Ok((values, ((index + 1) * BLOCK) as u64));
                }
                let code = Self::code(&card[..8]);
                if card[8] == b'='
                    && let Ok(found) = self.0.binary_search_by_key(&code, |entry| entry.0)
                    && let slot @ Value::Missing = &mut values[self.0[found].1]
                {
                    *slot = Value::parse(&card[9..]);
                }
            }
        }
        Err(invalid("its header does not end"))
    }
}

/// What the header of a primary image says.
pub struct Header {
    /// `[frames, rows, columns]`; all zero if the file starts with no image of 2 or 3 axes.
    pub shape: [usize; 3],
    /// The values of the keywords that were asked for.
    pub values: Vec<Value>,
    data_start: u64,
    bits: i32,
    scale: f64,
    zero: f64,
    blank: Option<f64>,
}

impl Header {
    fn parse(source: impl Read, length: u64, keywords: &Keywords) -> io::Result<Self> {
        let (mut values, data_start) = keywords.scan(source)?;
        let [bits, axes, columns, rows, frames, scale, zero, blank] =
            std::array::from_fn(|i| values[i].number());
        let bits = bits
            .filter(|bits| [8.0, 16.0, 32.0, 64.0, -32.0, -64.0].contains(bits))
            .ok_or_else(|| invalid("its BITPIX is missing or invalid"))?;
        let sizes = match axes {
            Some(2.0) => [Some(1.0), rows, columns],
            Some(3.0) => [frames, rows, columns],
            _ => [Some(0.0); 3],
        };
        let sizes = sizes.map(|size| size.unwrap_or(-1.0));
        if sizes.iter().any(|size| *size < 0.0 || size.fract() != 0.0) {
            return Err(invalid("one of its NAXISn is missing or invalid"));
        }
        let needed = sizes.iter().map(|size| size.max(1.0)).product::<f64>() * bits.abs() / 8.0;
        let present = length.saturating_sub(data_start);
        let empty = sizes.contains(&0.0);
        if !empty && needed > present as f64 {
            return Err(invalid(format!(
                "truncated: its header claims {needed:.3e} bytes of pixels, but {present} follow"
            )));
        }
        Ok(Self {
            shape: sizes.map(|size| if empty { 0 } else { size as usize }),
            values: values.split_off(LAYOUT.len()),
            data_start,
            bits: bits as i32,
            scale: scale.unwrap_or(1.0),
            zero: zero.unwrap_or(0.0),
            blank: blank.filter(|_| bits > 0.0),
        })
    }

    fn open(path: &Path, keywords: &Keywords) -> io::Result<(File, Self)> {
        // Checked first, because opening a pipe would wait for ever.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(invalid("not a regular file"));
        }
        let file = File::open(path)?;
        let header = Self::parse(&file, metadata.len(), keywords)?;
        Ok((file, header))
    }

    /// Calls `store` with each element of `out` and the physical value of its pixel in `bytes`.
    #[inline(always)]
    fn decode(&self, bytes: &[u8], out: &mut [f32], store: impl Fn(&mut f32, f64)) {
        let blank = self.blank.unwrap_or(f64::NAN);
        macro_rules! decode_as {
            ($kind:ty) => {
                for (pixel, slot) in bytes.as_chunks().0.iter().zip(out) {
                    let stored = <$kind>::from_be_bytes(*pixel) as f64;
                    let value = stored * self.scale + self.zero;
                    store(slot, if stored == blank { f64::NAN } else { value });
                }
            };
        }
        match self.bits {
            8 => decode_as!(u8),
            16 => decode_as!(i16),
            32 => decode_as!(i32),
            64 => decode_as!(i64),
            -32 => decode_as!(f32),
            _ => decode_as!(f64),
        }
    }
}

/// The header of each file, with the values of `names`. Refuses the first file that is unsound.
pub fn read_headers(workers: &Workers, paths: &[PathBuf], names: &[String]) -> Result<Vec<Header>> {
    let keywords = Keywords::new(names);
    let read = |path: &PathBuf| Ok(Header::open(path, &keywords).map_err(naming(path))?.1);
    workers.map(paths.iter(), read)?.into_iter().collect()
}

/// Consecutive frames of one file.
pub struct Part {
    /// The image.
    pub path: PathBuf,
    /// An image of the same shape whose bits mark bad pixels.
    pub mask: Option<PathBuf>,
    /// Which of its frames to read.
    pub frames: Range<usize>,
    /// What its values are multiplied by.
    pub factor: f64,
}

/// The pixels to read from each frame.
pub struct Window {
    /// Its extent in y.
    pub rows: Range<usize>,
    /// Its extent in x.
    pub columns: Range<usize>,
}

impl Window {
    fn read(
        &self,
        path: &Path,
        frames: &Range<usize>,
        bytes: &mut Vec<u8>,
        out: &mut [f32],
        store: impl Fn(&mut f32, f64) + Copy,
    ) -> io::Result<()> {
        let (mut file, header) = Header::open(path, &Keywords::new(&[]))?;
        let [count, height, width] = header.shape;
        if frames.end > count || self.rows.end > height || self.columns.end > width {
            return Err(invalid("it has changed since it was first read"));
        }
        let size = header.bits.unsigned_abs() as usize / 8;
        // Frames that are wanted from top to bottom lie end to end, and take one read.
        let together = if self.rows.len() == height {
            frames.len()
        } else {
            1
        };
        let rows = together * self.rows.len();
        bytes.resize(rows * width * size, 0);
        let outputs = out.chunks_exact_mut(rows * self.columns.len());
        for (frame, out) in frames.clone().step_by(together).zip(outputs) {
            let start = (frame * height + self.rows.start) * width * size;
            file.seek(SeekFrom::Start(header.data_start + start as u64))?;
            file.read_exact(bytes)?;
            let whole = self.columns.len() == width;
            let run = if whole { out.len() } else { self.columns.len() };
            for (row, out) in out.chunks_exact_mut(run).enumerate() {
                let bytes = &bytes[(row * width + self.columns.start) * size..];
                dispatch!(Level::new(), _simd => header.decode(bytes, out, store));
            }
        }
        Ok(())
    }
}

/// Fills `out` with the window of each part's frames. A pixel with any of `bad_bits` is NaN.
pub fn read_frames(
    workers: &Workers,
    parts: &[Part],
    window: &Window,
    bad_bits: i32,
    mut out: &mut [f32],
) -> Result<()> {
    let area = window.rows.len() * window.columns.len();
    let mut items = Vec::new();
    for part in parts.iter().filter(|part| part.frames.len() * area > 0) {
        items.extend((out.split_off_mut(..part.frames.len() * area)).map(|out| (part, out)));
    }
    require(out.is_empty(), "the frames do not fill their array")?;
    let mut outcomes: Vec<Result<()>> = items.iter().map(|_| Ok(())).collect();
    let read = |bytes: &mut Vec<u8>, part: &Part, out: &mut [f32]| {
        let factor = part.factor;
        let convert = |slot: &mut f32, value| *slot = (value * factor) as f32;
        (window.read(&part.path, &part.frames, bytes, out, convert)).map_err(naming(&part.path))?;
        let Some(mask) = &part.mask else {
            return Ok(());
        };
        let blank = |slot: &mut f32, bits: f64| {
            // Adding 1.5 × 2⁵² leaves an integer in the low bits; unlike a cast, it vectorises.
            let bits = (bits + 6_755_399_441_055_744.0).to_bits() as i32;
            *slot = if bits & bad_bits == 0 {
                *slot
            } else {
                f32::NAN
            };
        };
        (window.read(mask, &part.frames, bytes, out, blank)).map_err(naming(mask))
    };
    workers.each_with(
        items.into_iter().zip(&mut outcomes),
        Vec::new,
        |bytes, ((part, out), outcome)| *outcome = read(bytes, part, out),
    )?;
    outcomes.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    fn header() -> Vec<u8> {
        let cards = [
            "SIMPLE  =                    T",
            "BITPIX  =                  -32 / bits",
            "NAXIS   =                    3",
            "NAXIS1  =                    4",
            "NAXIS2  =                    3",
            "NAXIS3  =                    2",
            "OBJECT  = 'Barnard''s / b  '   / name",
            "GAIN    =              3.71D+0",
            "END",
        ];
        format!("{:2880}", cards.map(|card| format!("{card:80}")).concat()).into_bytes()
    }

    #[test]
    fn values_are_read() {
        let keywords = Keywords::new(&["GAIN", "OBJECT", "ABSENT"].map(String::from));
        let parsed = Header::parse(&header()[..], 2880 + 96, &keywords).unwrap();
        assert_eq!(parsed.shape, [2, 3, 4]);
        let name = Value::Text("Barnard's / b".into());
        assert_eq!(parsed.values, [Value::Number(3.71), name, Value::Missing]);
        assert!(Header::parse(&header()[..], 2880 + 95, &keywords).is_err());
    }

    #[test]
    fn a_damaged_header_is_refused_or_fits_its_file() {
        let keywords = Keywords::new(&["GAIN", "OBJECT"].map(String::from));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut pick = |count: usize| random.next_u64() as usize % count;
        let likely = b"0123456789 -+.EDe'/=\0\xff";
        let mut accepted = 0;
        for _ in 0..200_000 {
            let mut bytes = header();
            for _ in 0..=pick(8) {
                let letter = [likely[pick(likely.len())], pick(256) as u8][pick(4) / 3];
                bytes[pick(9) * CARD + pick(32)] = letter;
            }
            if let Ok(parsed) = Header::parse(&bytes[..], 2880 + 960, &keywords) {
                let pixels: usize = parsed.shape.iter().product();
                assert!(pixels * parsed.bits.unsigned_abs() as usize <= 960 * 8);
                accepted += 1;
            }
        }
        assert!((1000..199_000).contains(&accepted));
    }
}
