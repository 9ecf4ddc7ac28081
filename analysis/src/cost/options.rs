//! How a question about cost is broken down, and what it is told that the profiles do not say.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tepui_schemas::Key;

use crate::stacks::By;

/// A twelfth of a year, as clouds count it.
const HOURS_IN_A_MONTH: f64 = 730.0;

/// The price of one core, in any currency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub per_month: f64,
}

impl FromStr for Price {
    type Err = String;

    /// `0.04` or `0.04/hour`, `0.96/day`, `29.2/month`, `350/year`
    fn from_str(text: &str) -> Result<Self, String> {
        let (amount, span) = text.split_once('/').unwrap_or((text, "hour"));
        let in_a_month = match span.trim() {
            "h" | "hour" => Some(HOURS_IN_A_MONTH),
            "d" | "day" => Some(HOURS_IN_A_MONTH / 24.0),
            "month" => Some(1.0),
            "year" => Some(1.0 / 12.0),
            _ => None,
        };
        let per_month = amount.trim().parse::<f64>().ok().zip(in_a_month).map(|(amount, times)| amount * times);
        let price = per_month.filter(|price| price.is_finite() && *price >= 0.0).map(|per_month| Self { per_month });
        price.ok_or_else(|| format!("`{text}` is not the price of a core; write one such as 0.04/hour or 30/month"))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub price: Option<Price>,
    /// The time that a sample stands for, where its profile does not say.
    pub period: Option<Duration>,
    /// The length of each profile that states none.
    pub duration: Option<Duration>,
}

impl FromStr for Options {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = |value: &str| match humantime::parse_duration(value) {
            Ok(span) if !span.is_zero() => Ok(span),
            _ => Err(format!("`{value}` is not a length of time; write one such as 10ms or 30s")),
        };
        let mut options = Self::default();
        for (name, value) in crate::settings::parse(text)? {
            let named = |cause: String| format!("{name}: {cause}");
            match name.as_str() {
                "price" => options.price = Some(value.parse().map_err(named)?),
                "period" => options.period = Some(span(&value).map_err(named)?),
                "duration" => options.duration = Some(span(&value).map_err(named)?),
                _ => return Err(format!("there is no option {name}; there are price, period and duration")),
            }
        }
        Ok(options)
    }
}

/// Text that parses back to the same options.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |name: &str, span: Duration| format!("{name}=\"{}\"", humantime::format_duration(span));
        let settings = [
            self.price.map(|price| format!("price=\"{}/month\"", price.per_month)),
            self.period.map(|period| span("period", period)),
            self.duration.map(|duration| span("duration", duration)),
        ];
        f.write_str(&Vec::from_iter(settings.into_iter().flatten()).join(","))
    }
}

/// Such as `service,function`: what names a row, and the keys within which rows are ranked.
#[derive(Clone, Debug)]
pub struct CostBy {
    pub within: Vec<Key>,
    pub name: By,
}

impl CostBy {
    /// The keys that samples must be grouped by, in the order of their values.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.within.iter().chain(if let By::Key(key) = &self.name { Some(key) } else { None })
    }
}

impl FromStr for CostBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<&str> = text.split(',').map(str::trim).collect();
        let (Some((last, before)), false) = (words.split_last(), words.contains(&"")) else {
            return Err("name what to break down by, such as service, library or service,function".into());
        };
        let key = |word: &&str| match By::parse(Some(word)) {
            By::Key(key) => Ok(key),
            _ => Err(format!("{word} must come last, as in service,{word}")),
        };
        Ok(Self { within: before.iter().map(key).collect::<Result<_, _>>()?, name: By::parse(Some(last)) })
    }
}
