//! Everything that is asked of a cluster's nodes.

pub(crate) mod autostop;
mod connect;
pub(crate) mod container;
mod deploy;
pub(crate) mod health;
pub(crate) mod jobs;
pub(crate) mod stages;
pub(crate) mod stash;
pub(crate) mod uploads;

pub(crate) use connect::Nodes;
