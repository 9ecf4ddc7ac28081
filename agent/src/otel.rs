//! The service and release that a process's environment gives OpenTelemetry. Nothing else of it is kept.

use percent_encoding::percent_decode_str;
use tepui_schemas::Labels;

use crate::process::Process;

/// Empty if the environment cannot be read.
pub(crate) fn labels_of(process: &Process) -> Labels {
    labels_in(&process.read("environ").unwrap_or_default())
}

/// `environment` is as in `/proc/PID/environ`. A value that is too long for a label is passed over.
fn labels_in(environment: &str) -> Labels {
    let variable = |name: &str| environment.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
    let attribute = |name: &str| {
        let pairs = variable("OTEL_RESOURCE_ATTRIBUTES")?.rsplit(',').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.into_iter().find(|(key, _)| key.trim() == name)?;
        Some(percent_decode_str(value.trim()).decode_utf8().ok()?.into_owned())
    };
    let named = variable("OTEL_SERVICE_NAME").map(str::trim).filter(|name| !name.is_empty()).map(String::from);
    let found = [("service", named.or_else(|| attribute("service.name"))), ("release", attribute("service.version"))];
    let pairs = found.into_iter().filter_map(|(label, value)| Some((label, value?)));
    pairs.filter(|pair| Labels::from_iter([pair.clone()]).validate().is_ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(variables: &[&str]) -> [String; 2] {
        let labels = labels_in(&variables.join("\0"));
        assert_eq!(labels.others().count(), 0);
        ["service", "release"].map(|name| labels.get(name).into())
    }

    #[test]
    fn the_service_name_wins_over_the_attributes_which_are_decoded() {
        let attributes =
            "OTEL_RESOURCE_ATTRIBUTES=key=secret,service.name=a, service.name = b%2Cc ,service.version=1+2";
        assert_eq!(named(&[attributes]), ["b,c", "1+2"]);
        assert_eq!(named(&[attributes, "OTEL_SERVICE_NAME=d%20"]), ["d%20", "1+2"]);
        assert_eq!(named(&["OTEL_SERVICE_NAME=", attributes]), ["b,c", "1+2"]);
        assert_eq!(named(&["OTEL_SERVICE_NAMES=a", "OTEL_RESOURCE_ATTRIBUTES=,=,service.version=%ff"]), ["", ""]);
        assert_eq!(named(&[&format!("OTEL_SERVICE_NAME={}", "a".repeat(300)), attributes]), ["", "1+2"]);
    }
}
