//! The one reader of trace files. It takes what spreadsheets and editors write, and every
//! complaint names the file and the line.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::Error;
use crate::error::quoted;

const MAX_FILE_BYTES: u64 = 64 << 20;
const DELIMITERS: [u8; 4] = *b",;\t|";
/// A header is looked for among this many rows, below any title.
const HEADER_ROWS: usize = 10;

/// The wanted columns of one line, in the order in which they were asked for.
pub(crate) struct Row<'a> {
    path: &'a Path,
    columns: &'static [&'static str],
    line: usize,
    cells: Vec<String>,
}

/// Whether a file must name its columns. Without a header they come in the order asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Header {
    Required,
    Optional,
    /// Required, but only of this many columns. The rest may be absent, and are then empty.
    Needs(usize),
}

/// Reads a file that has at least one row.
pub(crate) fn read<'a>(
    path: &'a Path,
    columns: &'static [&'static str],
    header: Header,
) -> Result<Vec<Row<'a>>, Error> {
    let text = read_text(path)?;
    let width = |delimiter: &u8| {
        let rows = split(&text, *delimiter).take(HEADER_ROWS);
        rows.map(|(_, cells)| cells.len().min(columns.len())).sum::<usize>()
    };
    let delimiter = DELIMITERS.into_iter().rev().max_by_key(width).unwrap_or(b',');
    let mut lines: Vec<_> = split(&text, delimiter).collect();

    let named = |cells: &[String]| columns.iter().filter(|c| position(cells, c).is_some()).count();
    let best = (0..lines.len().min(HEADER_ROWS)).rev().max_by_key(|row| named(&lines[*row].1));
    let Some(best) = best else { return Err(Error::in_file(path, "the file is empty")) };
    // A row that names most of the columns is a header that lacks the others.
    let is_headless = header == Header::Optional && 2 * named(&lines[best].1) <= columns.len();
    let (places, width) = if is_headless {
        ((0..columns.len()).collect(), columns.len())
    } else {
        let (line, names) = lines.drain(..=best).next_back().unwrap_or_default();
        let needed = if let Header::Needs(count) = header { count } else { columns.len() };
        let places = find_columns(&names, columns, &columns[..needed]);
        (places.map_err(|message| Error::on_line(path, line, message))?, names.len())
    };
    if lines.is_empty() {
        return Err(Error::in_file(path, "it has a header but no rows"));
    }
    let row = |(line, cells): (usize, Vec<String>)| {
        if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            let message = format!("it has more than {width} values; quote any that holds a comma");
            return Err(Error::on_line(path, line, message));
        }
        let cells = places.iter().map(|place| cells.get(*place).cloned().unwrap_or_default());
        Ok(Row { path, columns, line, cells: cells.collect() })
    };
    lines.into_iter().map(row).collect()
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|f| f.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::in_file(path, error))? as u64 > MAX_FILE_BYTES {
        return Err(Error::in_file(path, format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        other => String::from_utf8_lossy(other).into_owned(),
    };
    if text.contains('\0') {
        return Err(Error::in_file(path, "it is not text; save it as plain text in UTF-8"));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Each line that is neither blank nor a comment, with its number.
fn split(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, Vec<String>)> {
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).has_headers(false).flexible(true);
    let records = format.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    records.filter_map(move |record| {
        // A record's position is where the one before it ended, above any empty lines.
        let start = record.position()?;
        let skipped = text[start.byte() as usize..].bytes().take_while(|b| *b == b'\n').count();
        let cells: Vec<String> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        let is_comment = cells.first()?.starts_with('#') && cells.len() == 1;
        let is_blank = cells.iter().all(String::is_empty);
        (!is_comment && !is_blank).then(|| (start.line() as usize + skipped, cells))
    })
}

/// `Batch Size` and `batchSize` both name `batch_size`.
fn position(names: &[String], column: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
    }
    names.iter().position(|name| letters(name).eq(letters(column)))
}

fn find_columns(names: &[String], columns: &[&str], needed: &[&str]) -> Result<Vec<usize>, String> {
    let find = |column: &&str| match position(names, column) {
        None if !needed.contains(column) => Ok(usize::MAX),
        None => Err(format!("there is no column {column}; it needs {}", needed.join(", "))),
        Some(at) if position(&names[at + 1..], column).is_some() => {
            Err(format!("two columns are named {column}; remove one"))
        }
        Some(at) => Ok(at),
    };
    columns.iter().map(find).collect()
}

impl Row<'_> {
    pub(crate) fn line(&self) -> usize {
        self.line
    }

    pub(crate) fn error(&self, message: impl Display) -> Error {
        Error::on_line(self.path, self.line, message)
    }

    pub(crate) fn optional(&self, column: &str) -> &str {
        let place = self.columns.iter().position(|name| *name == column);
        &self.cells[place.expect("the column was asked for")]
    }

    pub(crate) fn text(&self, column: &str) -> Result<&str, Error> {
        match self.optional(column) {
            "" => Err(self.error(format!("{column} is missing"))),
            text => Ok(text),
        }
    }

    pub(crate) fn number(&self, column: &str, range: RangeInclusive<f64>) -> Result<f64, Error> {
        let text = self.text(column)?;
        let advice = match text.parse() {
            Ok(number) if range.contains(&number) => return Ok(number),
            Ok(_) => format!("write a number from {} to {}", range.start(), range.end()),
            Err(_) => "write a plain number, such as 1200 or 0.5".into(),
        };
        Err(self.error(format!("{column} is {}; {advice}", quoted(text))))
    }

    pub(crate) fn count(&self, column: &str, most: u32) -> Result<u32, Error> {
        self.whole(column, 1..=most)
    }

    pub(crate) fn whole(&self, column: &str, range: RangeInclusive<u32>) -> Result<u32, Error> {
        let number = self.number(column, f64::from(*range.start())..=f64::from(*range.end()))?;
        // Where a point separates thousands, 4.000 is not 4.
        let text = self.text(column)?;
        let may_be_thousands = text.rsplit_once('.').is_some_and(|(_, tail)| tail.len() == 3);
        if number.fract() > 0.0 || may_be_thousands {
            let text = quoted(text);
            return Err(self.error(format!("{column} is {text}; write a whole number, no point")));
        }
        Ok(number as u32)
    }
}
