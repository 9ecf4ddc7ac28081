//! Reads test input the way a file is read.

use std::ops::ControlFlow;

use tepui_schemas::Profile;

use crate::{Error, Options, Outcome, Reader};

pub(crate) fn read_with(bytes: impl AsRef<[u8]>, options: &Options) -> (Vec<Profile>, Result<Outcome, Error>) {
    let mut profiles = Vec::new();
    let outcome = Reader::new().read_stream("input", bytes.as_ref(), options, &mut |profile| {
        profiles.push(profile);
        ControlFlow::Continue(())
    });
    (profiles, outcome)
}

/// Local times are read as UTC.
pub(crate) fn read(bytes: impl AsRef<[u8]>) -> (Vec<Profile>, Outcome) {
    let (profiles, outcome) = read_with(bytes, &Options { timezone: Some(chrono_tz::UTC), ..Options::default() });
    (profiles, outcome.unwrap())
}

pub(crate) fn error(bytes: impl AsRef<[u8]>) -> String {
    read_with(bytes, &Options::default()).1.unwrap_err().to_string()
}

/// Each sample as `root;leaf value`.
pub(crate) fn folded(profile: &Profile) -> Vec<String> {
    let samples = profile.series.iter().flat_map(|series| &series.samples);
    samples.map(|sample| format!("{} {}", sample.stack.names().collect::<Vec<_>>().join(";"), sample.value)).collect()
}
