//! The four formats.

use std::io::{self, Write};

use serde_json::Value;
use tepui_schemas::Unit;
use unicode_width::UnicodeWidthStr;

use super::cells::Style;
use super::{Rows, escape};

/// A longer cell is printed whole, but does not widen its column for every other row.
const WIDEST_COLUMN: usize = 120;

pub(super) fn table(answer: &Rows, out: &mut dyn Write) -> io::Result<()> {
    let Some(grid) = Grid::new(answer, |text| escape::visible(text).into_owned()) else { return Ok(()) };
    let rule: Vec<_> = grid.widths.iter().map(|&width| "─".repeat(width)).collect();
    for cells in grid.lines(&rule) {
        writeln!(out, "{}", grid.padded(cells).join("  ").trim_end_matches(' '))?;
    }
    Ok(())
}

pub(super) fn markdown(answer: &Rows, out: &mut dyn Write) -> io::Result<()> {
    let Some(grid) = Grid::new(answer, escape::markdown) else { return Ok(()) };
    let rule = grid.widths.iter().zip(&grid.styles);
    let rule: Vec<_> =
        rule.map(|(&width, style)| "-".repeat(width.max(3) - 1) + if style.is_numeric() { ":" } else { "-" }).collect();
    for cells in grid.lines(&rule) {
        writeln!(out, "| {} |", grid.padded(cells).join(" | "))?;
    }
    Ok(())
}

/// The place of the `unit` column in the rows of `top` or `diff`, if their amounts are all times or sizes. Those are shown
/// with a unit of their own, and `nanoseconds` beside `1.2 s` would only mislead.
fn repeated_unit(answer: &Rows) -> Option<usize> {
    let place_of = |name: &str| answer.columns.iter().position(|column| column == name);
    place_of("self_share").and(place_of("self")).or(place_of("self_change").and(place_of("head_self")))?;
    let place = place_of("unit")?;
    let unit = |row: &Vec<Value>| Unit::parse(row.get(place)?.as_str()?);
    answer.rows.iter().all(|row| unit(row).is_some_and(|unit| !unit.is_count())).then_some(place)
}

struct Grid {
    styles: Vec<Style>,
    widths: Vec<usize>,
    header: Vec<String>,
    body: Vec<Vec<String>>,
}

impl Grid {
    fn new(answer: &Rows, escape: fn(&str) -> String) -> Option<Self> {
        let mut styles = answer.styles();
        let mut header: Vec<_> = answer.columns.iter().map(|name| escape(name)).collect();
        let escaped = |row: &Vec<Value>| answer.show_row(row, &styles).iter().map(|cell| escape(cell)).collect();
        let mut body: Vec<Vec<_>> = answer.rows.iter().map(escaped).collect();
        if let Some(place) = repeated_unit(answer) {
            styles.remove(place);
            header.remove(place);
            for cells in &mut body {
                cells.remove(place);
            }
        }
        let widest = |place: usize| {
            let widths = body.iter().chain([&header]).map(|cells| cells[place].width());
            widths.max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let widths: Vec<_> = (0..styles.len()).map(widest).collect();
        (!header.is_empty()).then_some(Self { styles, widths, header, body })
    }

    fn lines<'a>(&'a self, rule: &'a Vec<String>) -> impl Iterator<Item = &'a Vec<String>> {
        [&self.header, rule].into_iter().chain(&self.body)
    }

    fn padded(&self, cells: &[String]) -> Vec<String> {
        let pad = |(place, cell): (usize, &String)| {
            let space = " ".repeat(self.widths[place].saturating_sub(cell.width()));
            if self.styles[place].is_numeric() { space + cell } else { format!("{cell}{space}") }
        };
        cells.iter().enumerate().map(pad).collect()
    }
}

pub(super) fn json(answer: &Rows, out: &mut dyn Write) -> io::Result<()> {
    let keys: Vec<_> = answer.columns.iter().map(|name| json_text(&name.as_str().into())).collect();
    for (number, row) in answer.rows.iter().enumerate() {
        let pairs: Vec<_> =
            keys.iter().zip(answer.cells(row)).map(|(key, value)| format!("{key}:{}", json_text(value))).collect();
        write!(out, "{}\n{{{}}}", if number == 0 { '[' } else { ',' }, pairs.join(","))?;
    }
    writeln!(out, "{}", if answer.rows.is_empty() { "[]" } else { "\n]" })
}

/// JSON allows some control and all bidirectional characters raw. Escaped, they mean the same and spare the terminal.
fn json_text(value: &Value) -> String {
    let text = value.to_string();
    if !text.contains(escape::is_hidden) {
        return text;
    }
    let escaped = |c: char| if escape::is_hidden(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escaped).collect()
}

/// Lists and maps are written as JSON, so that no name can be mistaken for two.
pub(super) fn csv(answer: &Rows, out: &mut dyn Write) -> io::Result<()> {
    if answer.columns.is_empty() {
        return Ok(());
    }
    // The caller must still be able to recognise a closed pipe.
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(answer.columns.iter().map(|name| escape::spreadsheet(name).into_owned())).map_err(unwrapped)?;
    for row in &answer.rows {
        let fields = answer.cells(row).map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) => escape::spreadsheet(text).into_owned(),
            other => other.to_string(),
        });
        writer.write_record(fields).map_err(unwrapped)?;
    }
    writer.flush()
}
