//! Exit statuses, which scripts depend on.

use std::io;
use std::process::ExitCode;

use tepui_server::ServerError;

use crate::output::note_lines;

/// Ordered so that the larger of two is the one to exit with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Done,
    TooLittleData,
    /// A `--fail-on` finding.
    Finding,
    /// The cause has been printed.
    Error,
}

/// An error in how the command was called.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);

pub(crate) fn usage(text: impl Into<String>) -> anyhow::Error {
    Usage(text.into()).into()
}

pub(crate) fn report(result: anyhow::Result<Status>) -> ExitCode {
    ExitCode::from(match result {
        Ok(Status::Done) => 0,
        Ok(Status::Error) => 1,
        Ok(Status::Finding) => 3,
        Ok(Status::TooLittleData) => 4,
        // Whoever was reading, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            note_lines(&format!("error: {error:#}"));
            let is_usage = error.is::<Usage>() || matches!(error.downcast_ref(), Some(ServerError::Config(_)));
            if is_usage { 2 } else { 1 }
        }
    })
}
