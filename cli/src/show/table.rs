//! Aligned columns. Every cell passes through [`printable`], so no caller can forget to.

use std::fmt::{self, Display};

use console::{Style, Term, measure_text_width, truncate_str};

use super::text::printable;

const GAP: usize = 2;
/// The last column is cut to fit a terminal, but not to less than this.
const NARROWEST_CUT: usize = 20;

pub(crate) struct Cell {
    text: String,
    style: Style,
}

pub(crate) fn cell(text: impl Display) -> Cell {
    Cell { text: printable(&text.to_string()), style: Style::new() }
}

/// An empty cell for `None`.
pub(crate) fn maybe(text: Option<impl Display>) -> Cell {
    text.map_or_else(|| cell(""), cell)
}

impl Cell {
    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

/// Rows under a heading. A column that is empty in every row is left out.
pub(crate) struct Table<const COLUMNS: usize> {
    heading: [Cell; COLUMNS],
    rows: Vec<[Cell; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(heading: [&str; COLUMNS]) -> Self {
        let heading = heading.map(|title| cell(title).styled(Style::new().bold()));
        Self { heading, rows: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: [Cell; COLUMNS]) {
        self.rows.push(row);
    }

    pub(crate) fn with(mut self, rows: impl IntoIterator<Item = [Cell; COLUMNS]>) -> Self {
        self.rows.extend(rows);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The position and width of each column that is shown.
    fn columns(&self, screen: Option<usize>) -> Vec<(usize, usize)> {
        let measure = |column: usize| {
            let width = |row: &[Cell; COLUMNS]| measure_text_width(&row[column].text);
            let widest = self.rows.iter().map(width).max().filter(|widest| *widest > 0)?;
            Some((column, widest.max(width(&self.heading))))
        };
        let mut columns: Vec<_> = (0..COLUMNS).filter_map(measure).collect();
        if let (Some(screen), Some(((_, last), others))) = (screen, columns.split_last_mut()) {
            let used: usize = others.iter().map(|(_, width)| width + GAP).sum();
            *last = screen.saturating_sub(used).max(NARROWEST_CUT);
        }
        columns
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let screen = Term::stdout().size_checked().map(|(_, width)| width.into());
        let columns = self.columns(screen);
        for row in std::iter::once(&self.heading).chain(&self.rows) {
            let mut padding = 0;
            for &(column, width) in &columns {
                let Cell { text, style } = &row[column];
                // A dash keeps the fields in place for `awk`.
                let text = truncate_str(if text.is_empty() { "-" } else { text }, width, "…");
                write!(f, "{:padding$}{}", "", style.apply_to(&text))?;
                padding = (width + GAP).saturating_sub(measure_text_width(&text));
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Labelled values, one to a line. Empty ones are left out.
pub(crate) fn facts<const LINES: usize>(facts: [(&str, Cell); LINES]) -> String {
    let shown = || facts.iter().filter(|(_, value)| !value.text.is_empty());
    let width = shown().map(|(label, _)| label.len() + GAP).max().unwrap_or(0);
    let line = |(label, value): &(&str, Cell)| {
        format!("{:width$}{}\n", console::style(label).bold(), value.style.apply_to(&value.text))
    };
    shown().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_what_the_eye_sees_and_empty_ones_vanish() {
        let rows = [["訓練", "", "a"], ["x\ty", "", ""]].map(|row| row.map(cell));
        let table = Table::new(["NAME", "UNUSED", "NOTE"]).with(rows).to_string();
        assert_eq!(console::strip_ansi_codes(&table), "NAME  NOTE\n訓練  a\nx\\ty  -\n");
    }
}
