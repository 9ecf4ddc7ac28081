//! The names that Pyroscope, Prometheus and OpenTelemetry give to the labels that have a column here.

use tepui_schemas::Labels;

/// Each column, and the labels that can fill it. The first that is there wins.
const COLUMNS: [(&str, &[&str]); 4] = [
    ("service", &["service_name", "service.name", "service"]),
    ("release", &["release", "service.version", "service_version"]),
    ("host", &["host", "host.name", "host_name", "hostname"]),
    ("instance", &["pod", "k8s.pod.name", "k8s_pod_name", "instance", "service.instance.id", "service_instance_id"]),
];
const PODS: [&str; 3] = ["pod", "k8s.pod.name", "k8s_pod_name"];
/// What tells two processes apart when nothing names them.
const PROCESS_IDS: [&str; 2] = ["__session_id__", "process.pid"];
const SAMPLE_LABELS: [(&str, &[&str]); 2] =
    [("span_id", &["span.id", "span id", "profile_id"]), ("trace_id", &["trace.id", "trace id"])];

/// The name that a label is stored under.
pub fn stored_name(name: &str) -> &str {
    COLUMNS.iter().find(|(_, names)| names.contains(&name)).map_or(name, |(column, _)| column)
}

/// A mapped label moves to its column, since a second copy of a host's name would keep hosts apart in rollups.
/// One that it displaces is kept as `exported_NAME`, as Prometheus does. Labels that start with `__` are the
/// sender's notes to the server, and are not stored.
pub(super) fn map_labels(sent: &Labels) -> Labels {
    let first_of = |names: &[&'static str]| names.iter().copied().find(|name| !sent.get(name).is_empty());
    let mut labels: Labels = sent.iter().filter(|(name, _)| !name.starts_with("__")).collect();
    for (column, names) in COLUMNS {
        let Some(value) = first_of(names).map(|name| sent.get(name)) else { continue };
        names.iter().filter(|name| sent.get(name) == value).for_each(|name| labels.set(*name, ""));
        if sent.get(column) != value && !sent.get(column).is_empty() {
            labels.set(format!("exported_{column}"), sent.get(column));
        }
        labels.set(column, value);
    }
    // Hosts are the unit of evidence for regressions, and a pod is the nearest thing to one.
    if let Some(pod) = first_of(&PODS).filter(|_| labels.get("host").is_empty()) {
        labels.set("host", sent.get(pod));
    }
    if let Some(id) = first_of(&PROCESS_IDS).filter(|_| labels.get("instance").is_empty()) {
        labels.set(id, "");
        labels.set("instance", sent.get(id));
    }
    labels
}

pub(super) fn map_sample_labels(labels: &mut Labels) {
    for (ours, names) in SAMPLE_LABELS {
        if let Some(name) = names.iter().find(|name| labels.get(ours).is_empty() && !labels.get(name).is_empty()) {
            labels.set(ours, labels.get(name).to_owned());
            labels.set(*name, "");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(sent: &str) -> String {
        let labels = map_labels(&sent.split(' ').filter_map(|pair| pair.split_once('=')).collect());
        labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn conventional_labels_move_to_their_columns() {
        assert_eq!(
            mapped("service.name=a service.version=1 host.name=h k8s.pod.name=p zone=z __name__=cpu"),
            "host=h instance=p release=1 service=a zone=z"
        );
        assert_eq!(mapped("pod=p __session_id__=77"), "host=p instance=p");
        assert_eq!(mapped("hostname=h __session_id__=77"), "host=h instance=77");
    }

    #[test]
    fn no_value_is_lost_when_two_labels_claim_one_column() {
        assert_eq!(mapped("service_name=a service=b"), "exported_service=b service=a");
        assert_eq!(mapped("host=h hostname=other host.name=h"), "host=h hostname=other");
    }
}
