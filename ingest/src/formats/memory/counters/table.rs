//! The rows of the CSV file, as the tool writes them and as a spreadsheet saves them again.

use super::Row;

const COLUMNS: [&str; 4] = ["timestamp", "provider", "counter name", "mean/increment"];

/// What a header line says about the rows under it.
pub(super) struct Layout {
    separator: u8,
    width: usize,
    /// Where each of [`COLUMNS`] is.
    places: [usize; 4],
}

fn fields(line: &str, separator: u8) -> Vec<String> {
    let tidy = |field: &str| field.replace('\u{a0}', " ");
    if !line.contains('"') {
        return line.split(char::from(separator)).map(tidy).collect();
    }
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(line.as_bytes());
    reader.records().next().and_then(Result::ok).map(|record| record.iter().map(tidy).collect()).unwrap_or_default()
}

impl Layout {
    pub(super) fn of_header(line: &str) -> Option<Self> {
        let lower = Some(line).filter(|line| line.contains('/') && line.len() < 1_024)?.to_lowercase();
        if !lower.contains(COLUMNS[3]) {
            return None;
        }
        b",;\t|".iter().find_map(|&separator| {
            let names = fields(&lower, separator);
            let [time, provider, name, value] =
                COLUMNS.map(|column| names.iter().position(|name| name.trim() == column));
            Some(Self { separator, width: names.len(), places: [time?, provider?, name?, value?] })
        })
    }

    pub(super) fn is_empty_row(&self, line: &str) -> bool {
        line.bytes().all(|byte| byte == self.separator)
    }

    pub(super) fn row(&self, line: &str) -> Option<Row> {
        let mut fields = fields(line, self.separator);
        if fields.len() > self.width {
            // The tool quotes nothing, so a comma in a name or a decimal comma makes extra fields.
            let kind =
                fields.iter().rposition(|field| matches!(field.trim(), "Metric" | "Rate")).filter(|&kind| kind > 2)?;
            let separator = char::from(self.separator).to_string();
            let value = fields[kind + 1..].join(&separator).trim_end_matches(&separator).to_owned();
            let name = fields[2..kind].join(&separator);
            fields.splice(2.., [name, String::new(), value]);
        }
        let [timestamp, provider, name, value] = self.places.map(|place| fields.get(place).map(|field| field.trim()));
        let (name, is_whole) = name.map(|name| (name, name.contains("(B")))?;
        let value = number(value?, is_whole)?;
        Some(Row { timestamp: timestamp?.into(), provider: provider?.into(), name: name.into(), tags: None, value })
    }
}

/// A number in any locale. `1,234` is grouped if the counter is of bytes, and has a decimal comma otherwise.
fn number(text: &str, is_whole: bool) -> Option<f64> {
    let text = text.replace([' ', '\'', '\u{202f}'], "");
    let Some(last) = text.rfind(['.', ',']) else { return text.parse().ok() };
    let (whole, mark, rest) = (&text[..last], &text[last..=last], &text[last + 1..]);
    let could_group = rest.len() == 3 && rest.bytes().all(|byte| byte.is_ascii_digit());
    let groups = could_group && (whole.contains(mark) || (is_whole && whole.len() <= 3));
    let mut digits = whole.split(['.', ',']).skip(1);
    if !digits.all(|group| group.len() == 3) {
        return None;
    }
    [whole.replace(['.', ','], "").as_str(), if groups { "" } else { "." }, rest].concat().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_any_locale() {
        for text in ["1234567.5", "1234567,5", "1,234,567.5", "1.234.567,5", "1 234 567,5", "1,2345675E+6"] {
            assert_eq!(number(text, false), Some(1_234_567.5), "{text}");
        }
        assert_eq!([true, false].map(|is_whole| number("8,184", is_whole)), [Some(8184.0), Some(8.184)]);
        assert_eq!(number("1.2.3", false), None);
    }

    #[test]
    fn columns_are_found_by_their_names() {
        let layout = Layout::of_header("note\tMEAN/INCREMENT\tCounter Name\tProvider\tTimestamp").unwrap();
        let row = layout.row("x\t7\tGen 0 Size (B)\tP\tnoon").unwrap();
        assert_eq!((row.value, row.name.as_str(), row.timestamp.as_str()), (7.0, "Gen 0 Size (B)", "noon"));
    }
}
