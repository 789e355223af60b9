//! Tab-separated tables. They are read by column name, however they were saved.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::str::FromStr;

use csv::{DeserializeErrorKind, ErrorKind, StringRecord};
use padgate_cases::text::excerpt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Error;

/// The rows as text, after a header if they are the first.
pub(crate) fn text<T: Serialize>(rows: impl IntoIterator<Item = T>, header: bool) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').has_headers(header).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.serialize(row))?;
    writer.into_inner().map_err(|error| error.into_error())
}

/// The header row of a table of `T`.
pub(crate) fn header<T: Serialize + Default>() -> String {
    let both = String::from_utf8(text([T::default()], true).unwrap_or_default()).unwrap_or_default();
    both.split_inclusive('\n').next().unwrap_or_default().to_owned()
}

/// A whole table. It has the header of `T` even if it has no rows.
pub(crate) fn write_table<T: Serialize + Default>(rows: &[T], mut output: impl io::Write) -> io::Result<()> {
    output.write_all(header::<T>().as_bytes())?;
    output.write_all(&text(rows, false)?)
}

/// Reads a cell that holds one of an enum's names, in any letter case.
pub(crate) fn by_name<'de, D: Deserializer<'de>, T: FromStr>(cell: D) -> Result<T, D::Error> {
    let name = <&str>::deserialize(cell)?;
    name.parse().map_err(|_| serde::de::Error::custom(format!("'{}' is not a known name", excerpt(name))))
}

/// Gives each row of `text` to `take`, and says where it is if that refuses it.
///
/// Blank rows and rows that start with `# ` are skipped; a name may well start with `#`. The header must have the
/// `required` columns.
pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    required: &[&str],
    mut take: impl FnMut(T) -> Result<(), String>,
) -> Result<(), Error> {
    let refuse = |record: &StringRecord, cause: &dyn Display| {
        // The reader's position is before any blank lines that it skipped.
        let (before, after) =
            text.split_at_checked(record.position().map_or(0, |position| position.byte() as usize)).unwrap_or_default();
        let skipped = after.lines().take_while(|line| line.is_empty()).count();
        Error(format!("{}, line {}: {cause}", path.display(), before.matches('\n').count() + skipped + 1))
    };
    let mut reader =
        csv::ReaderBuilder::new().delimiter(b'\t').has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut record, mut header) = (StringRecord::new(), None);
    while reader.read_record(&mut record).map_err(|cause| Error(format!("{}: {cause}", path.display())))? {
        if record.as_slice().contains(' ') && record.iter().any(|cell| cell.trim().len() < cell.len()) {
            record.trim();
        }
        if record.as_slice().is_empty() || record[0].starts_with("# ") || record.as_slice() == "#" {
            continue;
        } else if record.as_slice().contains('\n')
            && record.iter().any(|cell| cell.contains('\n') && cell.contains('\t'))
        {
            return Err(refuse(&record, &"a quote is not closed"));
        }
        let Some(names) = &header else {
            let mut names: Vec<_> = record.iter().map(str::to_lowercase).collect();
            names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
            if let Some(missing) = required.iter().find(|&wanted| !names.iter().any(|name| name == wanted)) {
                return Err(refuse(
                    &record,
                    &format_args!("the header has no column '{missing}'; columns are separated by tabs"),
                ));
            }
            header = Some(StringRecord::from(names));
            continue;
        };
        if record.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(refuse(
                &record,
                &format_args!("the row has {} cells, and the header {}", record.len(), names.len()),
            ));
        }
        // Editors drop the tabs at the end of a row.
        (record.len()..names.len()).for_each(|_| record.push_field(""));
        let row = record.deserialize(Some(names)).map_err(|error| match error.kind() {
            ErrorKind::Deserialize { err, .. } => match (err.field().map(|field| field as usize), err.kind()) {
                (Some(field), DeserializeErrorKind::ParseInt(_) | DeserializeErrorKind::ParseFloat(_)) => {
                    format!("{} is '{}', which is not a number that it can be", &names[field], excerpt(&record[field]))
                }
                (_, kind) => kind.to_string(),
            },
            _ => error.to_string(),
        });
        row.and_then(&mut take).map_err(|cause| refuse(&record, &cause))?;
    }
    header.map(drop).ok_or_else(|| Error(format!("{} is empty", path.display())))
}
