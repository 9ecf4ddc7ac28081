//! The units that values are in, how they convert, and how times and sizes read in a sentence.

const SECOND_NANOS: u64 = 1_000_000_000;
/// Each in nanoseconds, largest first.
const TIME_STEPS: [(f64, &str); 6] = [(3_600e9, "h"), (60e9, "min"), (1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
/// Each is 1,024 of the one before.
const SIZE_SYMBOLS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

crate::words! {
    /// The units that Tepui can convert. A series stores its unit as text, since a source may have a word of its own,
    /// such as `cycles`. [`Unit::parse`] gives `None` for those, and their values are shown as they are.
    Unit {
        Nanoseconds = "nanoseconds",
        Microseconds = "microseconds",
        Milliseconds = "milliseconds",
        Seconds = "seconds",
        Bytes = "bytes",
        /// Observations by a sampler. They stand for a time where its period is known.
        Samples = "samples",
        Count = "count",
    }
}

impl Unit {
    /// The nanoseconds in one of this unit, if it is a unit of time.
    pub fn nanos(self) -> Option<u64> {
        match self {
            Self::Nanoseconds => Some(1),
            Self::Microseconds => Some(1_000),
            Self::Milliseconds => Some(1_000_000),
            Self::Seconds => Some(SECOND_NANOS),
            Self::Bytes | Self::Samples | Self::Count => None,
        }
    }

    /// As [`Self::nanos`], but a count of samples stands for their period if that is known.
    pub fn nanos_at(self, period_nanos: Option<u64>) -> Option<u64> {
        if self.is_count() { period_nanos.filter(|period| *period > 0) } else { self.nanos() }
    }

    /// How many of this unit make a second, if it is a unit of time.
    pub fn per_second(self) -> Option<f64> {
        self.nanos().map(|nanos| (SECOND_NANOS / nanos) as f64)
    }

    pub fn is_count(self) -> bool {
        matches!(self, Self::Samples | Self::Count)
    }

    /// The multiples in which a time or a size is shown, largest first: how many of this unit each is, and its symbol.
    /// Counts have none. Scripts in a browser get this table, so that they need none of their own.
    pub fn steps(self) -> Vec<(f64, &'static str)> {
        match (self, self.nanos()) {
            (Self::Bytes, _) => {
                SIZE_SYMBOLS.iter().enumerate().rev().map(|(power, &it)| (1024_f64.powi(power as i32), it)).collect()
            }
            (_, Some(nanos)) => TIME_STEPS.iter().map(|&(size, symbol)| (size / nanos as f64, symbol)).collect(),
            _ => Vec::new(),
        }
    }

    /// A time as [`span`] shows it, or a size as [`bytes`] does. `None` for a count.
    pub fn show(self, value: f64) -> Option<String> {
        match self {
            Self::Bytes => Some(bytes(value)),
            _ => self.per_second().map(|per_second| span(value / per_second)),
        }
    }
}

/// `1.5 MiB`, `160 MiB`
pub fn bytes(count: f64) -> String {
    let power = (1..SIZE_SYMBOLS.len()).take_while(|&power| count.abs() >= 1024_f64.powi(power as i32)).count();
    let scaled = count / 1024_f64.powi(power as i32);
    let decimals = usize::from(power > 0 && scaled.abs() < 99.95);
    format!("{scaled:.decimals$} {}", SIZE_SYMBOLS[power])
}

/// `1.5 MiB/s`
pub fn byte_rate(bytes_per_second: f64) -> String {
    bytes(bytes_per_second) + "/s"
}

/// `250 µs`, `12.5 ms`, `1.2 s`, `40 s`, `12 min`, `3.5 h`, `2 days`
pub fn span(seconds: f64) -> String {
    // Each bound below a second is the least that would round to 1,000 of the smaller unit. Minutes, hours and days start
    // at two, since `90 s` says more than `1.5 min`.
    let (value, symbol, decimal_below) = match seconds.abs() {
        0.0 => (0.0, "s", 0.0),
        ..0.999_5e-6 => (seconds * 1e9, "ns", 100.0),
        ..0.999_5e-3 => (seconds * 1e6, "µs", 100.0),
        ..0.999_5 => (seconds * 1e3, "ms", 100.0),
        ..120.0 => (seconds, "s", 100.0),
        ..7_200.0 => (seconds / 60.0, "min", 10.0),
        ..172_800.0 => (seconds / 3_600.0, "h", 100.0),
        _ => (seconds / 86_400.0, "days", 100.0),
    };
    let number = format!("{value:.*}", usize::from(value.abs() < decimal_below));
    format!("{} {symbol}", number.strip_suffix(".0").unwrap_or(&number))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a size; write one such as 512MiB, 2Gi, 2g or 1.5GB")]
pub struct SizeError(String);

/// Reads `2Gi` and `2GiB`, and `2g` as Docker and the JVM mean it, in powers of 1,024. `2GB` is in powers of 1,000.
pub fn parse_size(text: &str) -> Result<f64, SizeError> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let scale = match unit.split_at_checked(1) {
        None | Some(("b", "")) => Some(1.0),
        Some((prefix, rest @ ("" | "i" | "ib" | "b"))) => {
            "kmgt".find(prefix).map(|power| if rest == "b" { 1000.0_f64 } else { 1024.0 }.powi(power as i32 + 1))
        }
        Some(_) => None,
    };
    let size = number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    size.filter(|size| size.is_finite() && *size > 0.0).ok_or_else(|| SizeError(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_print_with_three_figures() {
        assert_eq!([0.0, 1536.0, -2e6, 167_772_160.0].map(bytes), ["0 B", "1.5 KiB", "-1.9 MiB", "160 MiB"]);
    }

    #[test]
    fn spans_read_well_from_nanoseconds_to_days() {
        let seconds = [0.0, 4e-8, 0.000_25, 0.012_5, 0.999_9, -1.23, 40.0, 150.0, 725.0, 12_600.0, 172_800.0];
        let shown =
            ["0 s", "40 ns", "250 µs", "12.5 ms", "1 s", "-1.2 s", "40 s", "2.5 min", "12 min", "3.5 h", "2 days"];
        assert_eq!(seconds.map(span), shown);
    }

    #[test]
    fn times_and_sizes_convert_and_counts_do_not() {
        let shown: Vec<_> = Unit::ALL.iter().map(|unit| unit.show(1_200.0).unwrap_or_default()).collect();
        assert_eq!(shown, ["1.2 µs", "1.2 ms", "1.2 s", "20 min", "1.2 KiB", "", ""]);
        assert_eq!(Unit::Milliseconds.steps()[1..4], [(60_000.0, "min"), (1_000.0, "s"), (1.0, "ms")]);
        assert_eq!((Unit::Bytes.steps()[3], Unit::Count.steps().len()), ((1024.0, "KiB"), 0));
    }

    #[test]
    fn sizes_are_read_as_docker_kubernetes_and_people_write_them() {
        for text in ["2g", "2Gi", "2 GiB", "2048m", "2147483648"] {
            assert_eq!(parse_size(text), Ok(2_147_483_648.0), "{text}");
        }
        assert_eq!(parse_size("1.5GB"), Ok(1.5e9));
        assert!(["", "-1g", "2x", "2gigs", "g", "2é"].iter().all(|text| parse_size(text).is_err()));
    }
}
