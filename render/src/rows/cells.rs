//! How each column reads to a person, judged from its name and its values.
//!
//! An answer to SQL carries no units, so the names of Tepui's columns stand in for them: `_bytes` is a size, `_seconds` a
//! time, and `self` is in whatever the row's `unit` column says. Any other name is shown as a plain number.

use serde_json::{Number, Value};
use tepui_analysis::numbers::{grouped, percent, signed_percent, with_decimals};
use tepui_schemas::rows::Cell;
use tepui_schemas::{Timestamp, Unit, units};

use super::Rows;

/// Aggregates whose result is in the unit of their argument.
const UNIT_KEEPING: [&str; 5] = ["sum", "min", "max", "avg", "median"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Text,
    /// Frames, root first.
    Path,
    Time {
        with_millis: bool,
    },
    /// A number that people search for, so it gets no commas.
    Identifier,
    Share,
    ShareChange,
    Quantity {
        decimals: usize,
    },
    InUnit(Unit),
    /// In the unit that the row has at `unit_place`. A count is shown as a quantity.
    InRowsUnit {
        unit_place: usize,
        decimals: usize,
    },
    ByteRate,
}

impl Style {
    pub(super) fn of(answer: &Rows, place: usize) -> Self {
        let name = without_aggregate(&answer.columns[place]);
        let values = answer.rows.iter().filter_map(|row| row.get(place)).filter(|value| !value.is_null());
        let has = |other: &str| answer.columns.iter().any(|column| column == other);
        match name {
            "stack" | "path" => return Self::Path,
            _ if matches!(name, "time" | "since") || name.ends_with("_time") || name.ends_with("_seen") => {
                if let Some(style) = Self::of_times(values.clone()) {
                    return style;
                }
            }
            _ => {}
        }
        if values.clone().next().is_none() || !values.clone().all(Value::is_number) {
            return Self::Text;
        }
        let decimals = if values.filter_map(Value::as_f64).all(|value| value.fract() == 0.0) { 0 } else { 2 };
        let is_amount = match name {
            "value" | "self" | "base_self" | "head_self" | "base_total" | "head_total" => true,
            // On its own this is more likely the alias of a count.
            "total" => has("name") || has("self"),
            _ => false,
        };
        let unit_place = answer.columns.iter().position(|column| column == "unit").filter(|_| is_amount);
        match name {
            "self_change" | "total_change" => Self::ShareChange,
            "change" | "change_low" | "change_high" if has("base_share") => Self::ShareChange,
            "id" | "node" | "parent" | "line" | "year" => Self::Identifier,
            "share" => Self::Share,
            "cores" | "total_cores" if has("share") => Self::Quantity { decimals: 3 },
            "bytes" | "bytes_gained" => Self::InUnit(Unit::Bytes),
            "seconds" | "seconds_to_limit" | "uptime" => Self::InUnit(Unit::Seconds),
            "duration" if has("profile_id") || has("format") => Self::InUnit(Unit::Seconds),
            "bytes_per_s" | "slope_low" | "slope_high" => Self::ByteRate,
            _ if name.ends_with("_id") => Self::Identifier,
            _ if name.ends_with("_share") => Self::Share,
            _ if name.ends_with("_bytes") => Self::InUnit(Unit::Bytes),
            _ if name.ends_with("_seconds") => Self::InUnit(Unit::Seconds),
            _ if name.ends_with("_nanos") => Self::InUnit(Unit::Nanoseconds),
            _ if name.ends_with("_bytes_per_s") => Self::ByteRate,
            _ => unit_place.map_or(Self::Quantity { decimals }, |unit_place| Self::InRowsUnit { unit_place, decimals }),
        }
    }

    /// Times are shown to the second, unless two of them would then look the same. `None` if a value is not a time.
    fn of_times<'a>(values: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let mut micros: Vec<i64> = values.map(|value| Some(time(value)?.micros())).collect::<Option<_>>()?;
        micros.sort_unstable();
        micros.dedup();
        let second = |micros: i64| micros.div_euclid(1_000_000);
        Some(Self::Time { with_millis: micros.windows(2).any(|pair| second(pair[0]) == second(pair[1])) })
    }

    pub(super) fn is_numeric(self) -> bool {
        !matches!(self, Self::Text | Self::Path | Self::Time { .. })
    }

    /// `value` is a cell of `row`. The text is not yet escaped.
    pub(super) fn show(self, value: &Value, row: &[Value]) -> String {
        match value {
            Value::Null => "-".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::String(text) => self.show_time(value).unwrap_or_else(|| text.clone()),
            Value::Number(number) => self.show_scaled(number, row).unwrap_or_else(|| self.show_number(number)),
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(nested).collect();
                items.join(if self == Self::Path { " > " } else { ", " })
            }
            Value::Object(pairs) => {
                pairs.iter().map(|(key, value)| format!("{key}={}", nested(value))).collect::<Vec<_>>().join(", ")
            }
        }
    }

    fn show_time(self, value: &Value) -> Option<String> {
        let Self::Time { with_millis } = self else { return None };
        let layout = if with_millis { "%Y-%m-%d %H:%M:%S%.3f UTC" } else { "%Y-%m-%d %H:%M:%S UTC" };
        Some(time(value)?.to_datetime()?.format(layout).to_string())
    }

    fn show_scaled(self, number: &Number, row: &[Value]) -> Option<String> {
        let value = number.as_f64()?;
        match self {
            Self::InUnit(unit) => unit.show(value),
            Self::InRowsUnit { unit_place, .. } => Unit::parse(row.get(unit_place)?.as_str()?)?.show(value),
            Self::ByteRate => Some(units::byte_rate(value)),
            _ => None,
        }
    }

    fn show_number(self, number: &Number) -> String {
        match (self, number.as_f64()) {
            (Self::Quantity { decimals } | Self::InRowsUnit { decimals, .. }, Some(value)) => {
                // A 64-bit integer does not survive a trip through a float.
                if decimals == 0 && !number.is_f64() {
                    grouped(&number.to_string())
                } else {
                    with_decimals(value, decimals)
                }
            }
            (Self::Share, Some(share)) => percent(share),
            (Self::ShareChange, Some(change)) => signed_percent(change),
            _ => number.to_string(),
        }
    }
}

/// `pause_seconds` for `max(gc_events.pause_seconds)`, which is SQL's name for an aggregate with no alias. The name of
/// any other expression gives `""`, since what it is in cannot be told.
fn without_aggregate(name: &str) -> &str {
    let is_word = |text: &str| text.chars().all(|it| it.is_alphanumeric() || it == '_');
    let call = name.strip_suffix(')').and_then(|name| name.split_once('('));
    let inner = call.filter(|(function, _)| UNIT_KEEPING.contains(function)).map_or(name, |(_, argument)| argument);
    let column =
        inner.split_once('.').filter(|(table, _)| is_word(table.trim_end_matches("()"))).map_or(inner, |it| it.1);
    if is_word(column) { column } else { "" }
}

/// Only a time that states its zone.
fn time(value: &Value) -> Option<Timestamp> {
    value.as_str().filter(|text| text.ends_with('Z'))?;
    Timestamp::from_json(value.clone())
}

fn nested(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
