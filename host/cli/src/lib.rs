//! aloft as a library. [`Setup::open`] reads the user's config, loads the plugins and gives an [`Aloft`],
//! whose [`engine::Engine`] does all that the command line does.

mod controllers;
pub mod plugins;
mod setup;

pub use aloft_access::Environment;
pub use plugins::PluginInfo;
pub use setup::{Aloft, Setup, read_limited};
pub use {
    aloft_conformance as conformance, aloft_controller as controller, aloft_engine as engine, aloft_planner as planner,
    aloft_provider as provider, aloft_task as task,
};
