//! Tab-separated tables.

use std::io;

use serde::Serialize;

/// The rows as text, after a header if they are the first.
pub(crate) fn text<T: Serialize>(rows: impl IntoIterator<Item = T>, header: bool) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').has_headers(header).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.serialize(row))?;
    writer.into_inner().map_err(|error| error.into_error())
}

/// The header row of a table of things like `sample`.
pub(crate) fn header<T: Serialize>(sample: T) -> io::Result<Vec<u8>> {
    let both = text([sample], true)?;
    Ok(both.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default().to_vec())
}

/// A whole table. It has the header of `T` even if it has no rows.
pub fn write_table<T: Serialize + Default>(rows: &[T], mut output: impl io::Write) -> io::Result<()> {
    output.write_all(&header(T::default())?)?;
    output.write_all(&text(rows, false)?)
}
