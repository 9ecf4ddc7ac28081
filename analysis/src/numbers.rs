//! Numbers for people. Rounding never turns something into nothing.

/// `1,234,567`, `1,234.57` or `0.00123`.
pub fn number(value: f64) -> String {
    with_decimals(value, if value.fract() == 0.0 { 0 } else { 2 })
}

/// A share of 1 as `12.34%`.
pub fn percent(share: f64) -> String {
    let value = share * 100.0;
    if value.abs() >= 0.01 { format!("{}%", grouped(&format!("{value:.2}"))) } else { with_decimals(value, 2) + "%" }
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
