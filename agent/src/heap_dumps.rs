//! Tells when a heap dump in a watched folder is complete. That its file has stopped changing is not enough: a JVM that
//! dumps on several threads leaves the file alone while it fills others, and then appends them.

use std::path::Path;

use tepui_schemas::heap::HPROF_FORMAT;
use tepui_schemas::{CUT_SUFFIX, Profile, Timestamp};

/// A dump that has lacked its end for this long has lost its writer, and is sent as it is.
const PATIENCE_SECONDS: f64 = 600.0;

/// `heap.hprof.p0` beside `heap.hprof`.
pub(crate) fn is_part(path: &Path) -> bool {
    let number = path.extension().and_then(|extension| extension.to_str()?.strip_prefix('p'));
    number.is_some_and(|number| number.parse::<u16>().is_ok()) && path.with_extension("").is_file()
}

pub(crate) fn is_cut(profile: &Profile) -> bool {
    profile.format.strip_suffix(CUT_SUFFIX) == Some(HPROF_FORMAT)
}

/// `modified` is the file's mtime, in seconds.
pub(crate) fn may_go_on(modified: i64) -> bool {
    Timestamp::from_seconds(modified).seconds_until(Timestamp::now()) < PATIENCE_SECONDS
}
