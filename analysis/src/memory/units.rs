//! Sizes and spans of time, as they read in a sentence and as a user types them.

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// `1.5 MiB`, `160 MiB`
pub fn bytes(count: f64) -> String {
    let power = (1..UNITS.len()).take_while(|&power| count.abs() >= 1024_f64.powi(power as i32)).count();
    let scaled = count / 1024_f64.powi(power as i32);
    let decimals = usize::from(power > 0 && scaled.abs() < 99.95);
    format!("{scaled:.decimals$} {}", UNITS[power])
}

/// `40 s`, `12 min`, `3.5 h`, `2.0 days`
pub fn span(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7_200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3_600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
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
    fn sizes_are_read_as_docker_kubernetes_and_people_write_them() {
        for text in ["2g", "2Gi", "2 GiB", "2048m", "2147483648"] {
            assert_eq!(parse_size(text), Ok(2_147_483_648.0), "{text}");
        }
        assert_eq!(parse_size("1.5GB"), Ok(1.5e9));
        assert!(["", "-1g", "2x", "2gigs", "g", "2é"].iter().all(|text| parse_size(text).is_err()));
    }
}
