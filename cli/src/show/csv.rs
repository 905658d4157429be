//! CSV that a spreadsheet opens as plain text.

use anyhow::Result;

use super::text::printable;

pub(crate) fn print(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|field| inert(field)))?;
    }
    super::print(writer.into_inner()?)
}

/// Quotes do not stop a spreadsheet from running a field as a formula, but an apostrophe does.
/// Where the locale makes it split at semicolons, a formula can also start after one of those.
fn inert(field: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let guarded = |part: &str| if is_formula(part) { format!("'{part}") } else { part.into() };
    printable(field).split(';').map(guarded).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_starts_a_formula_or_a_line() {
        let fields = ["=1+1", " +1", "-x", "@SUM(A1)", "a;=b", "\t=1", "a\r\nb", "a=b", "0.25"];
        let expected =
            ["'=1+1", "' +1", "'-x", "'@SUM(A1)", "a;'=b", r"\t=1", r"a\r\nb", "a=b", "0.25"];
        assert_eq!(fields.map(inert), expected);
    }
}
