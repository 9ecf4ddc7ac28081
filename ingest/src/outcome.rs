//! What came of reading one file.

use crate::HostBinary;

/// Entries in each list of an [`Outcome`].
const LISTED: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Each format that gave a profile, once.
    pub formats: Vec<String>,
    pub profiles: u64,
    /// Lines that are part of no profile, blank ones aside.
    pub skipped_lines: u64,
    /// The first of them, as `app.log: line 7`.
    pub first_skipped: Option<String>,
    /// Each starts with the file's name.
    pub warnings: Vec<String>,
    /// The first warning that input ended too soon, without its remark on what was read all the same.
    pub first_cut: Option<String>,
    /// How many files in a folder or an archive were skipped because their format is not one that we read.
    pub unknown_files: u64,
    /// The names of the first thousand.
    pub unknown: Vec<String>,
    /// Each binary of this host that had samples, once. Empty without [`crate::Options::host_files`].
    pub binaries: Vec<HostBinary>,
}

impl Outcome {
    pub(crate) fn warn(&mut self, warning: String) {
        if self.warnings.len() < LISTED && !self.warnings.contains(&warning) {
            let is_last = self.warnings.len() + 1 == LISTED;
            self.warnings.push(if is_last { format!("{warning} (later warnings are not listed)") } else { warning });
        }
    }

    /// Warns that input ended too soon. `result` says what became of the part before the cut, and may be empty.
    pub(crate) fn warn_of_cut(&mut self, cut: String, result: &str) {
        self.warn(if result.is_empty() { cut.clone() } else { format!("{cut}; {result}") });
        self.first_cut.get_or_insert(cut);
    }

    pub(crate) fn add_unknown(&mut self, name: &str) {
        self.unknown_files += 1;
        if self.unknown.len() < LISTED {
            self.unknown.push(name.into());
        }
    }

    pub(crate) fn add_profile(&mut self, format: &str) {
        self.profiles += 1;
        if !self.formats.iter().any(|known| known == format) {
            self.formats.push(format.into());
        }
    }
}
