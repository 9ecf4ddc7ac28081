//! Reports: composed from findings, laid out as pages, run on schedules and delivered.
//!
//! [`compose`] makes a [`Report`] and [`Page`] renders it. In a server, a [`Scheduler`] does both for one
//! [`Schedule`], keeps the result in an [`Archive`] and sends it to each [`Target`].

mod archive;
mod compose;
mod config;
mod delivery;
mod lease;
pub mod memory;
mod model;
mod page;
mod releases;
mod reported;
mod scheduler;
mod state;
#[cfg(test)]
mod tests;
mod trace;

pub use archive::{Archive, Delivery, Run, Storage, StorageError};
pub use compose::{Check, Request, compose};
pub use config::{ConfigError, DEFAULT_SILENCE, Schedule, parse_schedules};
pub use delivery::Target;
pub use model::Report;
pub use page::{Page, RenderError};
pub use reported::ReportedFinding;
pub use scheduler::{Clock, ScheduleStatus, Scheduler};
pub use trace::Tracer;
