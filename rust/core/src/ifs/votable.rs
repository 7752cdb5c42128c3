//! The cells of a VOTable's `TABLEDATA`, when all of them are numbers.

use crate::{Result, require};

/// Every cell in order; NaN for an empty one. An XML library takes seconds over a model spectrum.
pub fn cells(body: &str) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    for element in body.as_bytes().split(|&byte| byte == b'<') {
        if let Some(rest) = element.strip_prefix(b"TD") {
            let text = rest.splitn(2, |&byte| byte == b'>').nth(1).unwrap_or(b"?");
            let value = match str::from_utf8(text.trim_ascii()) {
                Ok("") => Some(f64::NAN),
                text => text.ok().and_then(|text| text.parse().ok()),
            };
            require(value.is_some(), "a cell is not a number")?;
            values.extend(value);
        }
    }
    Ok(values)
}
