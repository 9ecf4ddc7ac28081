//! How each column reads to a person, judged from its name and its values.

use serde_json::{Number, Value};

use super::Rows;
use tepui_analysis::numbers::{grouped, percent, signed_percent, with_decimals};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Text,
    /// Frames, root first.
    Path,
    /// A number that people search for, so it gets no commas.
    Identifier,
    Share,
    ShareChange,
    Quantity {
        decimals: usize,
    },
}

impl Style {
    pub(super) fn of(answer: &Rows, place: usize) -> Self {
        let name = answer.columns[place].as_str();
        let values = answer.iter().map(|row| row.at(place)).filter(|value| !value.is_null());
        let beside_shares = answer.has_column("base_share");
        match name {
            "stack" | "path" => Self::Path,
            _ if values.clone().next().is_none() || !values.clone().all(Value::is_number) => Self::Text,
            "self_change" | "total_change" => Self::ShareChange,
            "change" | "change_low" | "change_high" if beside_shares => Self::ShareChange,
            _ if name == "share" || name.ends_with("_share") => Self::Share,
            _ if matches!(name, "id" | "node" | "parent" | "line" | "year") || name.ends_with("_id") => {
                Self::Identifier
            }
            _ if values.filter_map(Value::as_f64).all(|value| value.fract() == 0.0) => Self::Quantity { decimals: 0 },
            _ => Self::Quantity { decimals: if name.ends_with("seconds") { 3 } else { 2 } },
        }
    }

    pub(super) fn is_numeric(self) -> bool {
        !matches!(self, Self::Text | Self::Path)
    }

    /// Not yet escaped.
    pub(super) fn show(self, value: &Value) -> String {
        match value {
            Value::Null => "-".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::String(text) => text.clone(),
            Value::Number(number) => self.show_number(number),
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(nested).collect();
                items.join(if self == Self::Path { " > " } else { ", " })
            }
            Value::Object(pairs) => {
                pairs.iter().map(|(key, value)| format!("{key}={}", nested(value))).collect::<Vec<_>>().join(", ")
            }
        }
    }

    fn show_number(self, number: &Number) -> String {
        match (self, number.as_f64()) {
            // A 64-bit integer does not survive a trip through a float.
            (Self::Quantity { decimals: 0 }, _) if !number.is_f64() => grouped(&number.to_string()),
            (Self::Quantity { decimals }, Some(value)) => with_decimals(value, decimals),
            (Self::Share, Some(share)) => percent(share),
            (Self::ShareChange, Some(change)) => signed_percent(change),
            _ => number.to_string(),
        }
    }
}

fn nested(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
