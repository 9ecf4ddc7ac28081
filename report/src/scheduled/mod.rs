//! Reports: made from SQL answers, laid out as pages, run on schedules and delivered.
//!
//! [`compose`] makes a [`Report`] and [`Page`] renders it. In a server, a [`Scheduler`] does both for one
//! [`Schedule`], keeps the result in an [`Archive`] and sends it to each [`Target`].

mod archive;
mod compose;
mod config;
mod delivery;
mod lease;
mod model;
mod render;
mod scheduler;
mod state;
#[cfg(test)]
mod tests;

pub use archive::{Archive, Run, Storage, StorageError};
pub use compose::{Check, Pair, Request, arguments, compose, describe_findings, pairs};
pub use config::{ConfigError, DEFAULT_SILENCE, Schedule, parse_schedules};
pub use delivery::Target;
pub use model::{Gate, Kind, Report};
pub use render::{Page, RenderError};
pub use scheduler::{Clock, ScheduleStatus, Scheduler};
