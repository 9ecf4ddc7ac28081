//! Runs the built `tepui` as its users do. This is one test binary because linking takes longer than most tests.

#![allow(clippy::unwrap_used)]

mod agent;
mod cluster;
mod faults;
mod memory;
mod protocols;
mod reports;
mod support;
mod web;
