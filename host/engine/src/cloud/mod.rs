//! Everything that is asked of a cloud about its machines.

pub(crate) mod buy;
mod controlled;
mod down;
pub(crate) mod gc;
mod listing;
mod ports;
pub(crate) mod power;
mod refresh;
pub(crate) mod retry;
pub(crate) mod teardown;
