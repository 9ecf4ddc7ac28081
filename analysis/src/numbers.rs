//! Numbers, times and lists as they read in a sentence. Rounding never turns something into nothing.

use tepui_schemas::{Timestamp, Unit};

/// A longer list names this many, and counts the rest.
const MOST_LISTED: usize = 4;

/// `1,234,567`, `1,234.57` or `0.00123`.
pub fn number(value: f64) -> String {
    with_decimals(value, if value.fract() == 0.0 { 0 } else { 2 })
}

/// `1.2 s`, `128 MiB`, or a bare number where `unit` is neither a time nor a size.
pub fn amount(value: f64, unit: &str) -> String {
    scaled(value, unit).unwrap_or_else(|| number(value))
}

/// As [`amount`], with the unit after a bare number: `1,200 samples`.
pub fn amount_with_unit(value: f64, unit: &str) -> String {
    scaled(value, unit).unwrap_or_else(|| format!("{} {unit}", number(value)))
}

fn scaled(value: f64, unit: &str) -> Option<String> {
    Unit::parse(unit)?.show(value)
}

/// A share of 1 as `12.34%`.
pub fn percent(share: f64) -> String {
    let value = share * 100.0;
    if value.abs() >= 0.01 { format!("{}%", grouped(&format!("{value:.2}"))) } else { with_decimals(value, 2) + "%" }
}

/// As [`percent`], but a share as small as 0.005% keeps two figures.
pub fn small_percent(share: f64) -> String {
    if share.abs() < 0.001 { format!("{}%", number(share * 100.0)) } else { percent(share) }
}

/// `+1.60` or `-3`.
pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, number(value))
}

/// `2026-01-05 10:30 UTC`.
pub fn minute(time: Timestamp) -> String {
    time.to_datetime().map_or_else(|| time.to_string(), |time| time.format("%Y-%m-%d %H:%M UTC").to_string())
}

/// `a, b and c`, or `a, b, c, d and 8 more`.
pub fn listed(items: &[impl AsRef<str>], word: &str) -> String {
    let mut shown: Vec<String> = items.iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > MOST_LISTED + 1 {
        shown.splice(MOST_LISTED.., [format!("{} more", number((items.len() - MOST_LISTED) as f64))]);
    }
    match &shown[..] {
        [first @ .., last] if !first.is_empty() => format!("{} {word} {last}", first.join(", ")),
        _ => shown.concat(),
    }
}

/// A change in share as `+1.20%`.
pub fn signed_percent(change: f64) -> String {
    // Two equal shares that were added up in different orders differ by about 1e-16.
    let change = if change.abs() < 1e-12 { 0.0 } else { change };
    format!("{}{}", if change > 0.0 { "+" } else { "" }, percent(change))
}

/// `1 thread` or `1,200 threads`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(&count.to_string()), if count == 1 { "" } else { "s" })
}

/// Small values get the further decimals that they need to show two figures.
pub fn with_decimals(value: f64, decimals: usize) -> String {
    let size = value.abs();
    if size == 0.0 {
        format!("{size:.decimals$}")
    } else if !(1e-6..1e21).contains(&size) {
        format!("{value:.2e}")
    } else {
        let decimals = if size < 0.1 { decimals.max((1.0 - size.log10().floor()) as usize) } else { decimals };
        grouped(&format!("{value:.decimals$}"))
    }
}

/// Puts commas into a number that is already in decimal.
pub fn grouped(decimal: &str) -> String {
    let start = usize::from(decimal.starts_with('-'));
    let end = decimal.find('.').unwrap_or(decimal.len());
    let mut text = String::with_capacity(decimal.len() + 4);
    for (at, character) in decimal.char_indices() {
        if at > start && at < end && (end - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(character);
    }
    text
}
