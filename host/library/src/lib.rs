//! Puts an engine together, and holds every rule of a command that lies above the engine.
//!
//! The `aloft` crate exports the items at the top level, so those are released API. The public
//! modules are for this workspace's own front ends, and may change.

pub mod accelerators;
pub mod catalogs;
pub mod consent;
pub mod controllers;
pub mod jobs;
pub mod limits;
pub mod live_test;
pub mod managed_jobs;
pub mod managed_logs;
pub mod pools;
pub mod selection;
pub mod services;
pub mod ssh_config;
pub mod tasks;
pub mod team;
pub mod volumes;

mod assembly;
mod config;
mod files;
mod gc;
mod installation;
mod lifecycle;
mod refresh;
mod setup;
mod spend;
mod withheld;

pub use files::read_limited;
pub use gc::Leftovers;
pub use lifecycle::{DownOptions, Outcomes, Removal, StopOptions};
pub use setup::{Aloft, Setup};
