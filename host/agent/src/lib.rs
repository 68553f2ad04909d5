//! What the host shares with the program that runs on nodes, which is in `program/`. Both always
//! come from one build, so the protocol has no version of its own.

pub mod bootstrap;
pub mod folder_node;
pub mod frame;
pub mod hooks;
pub mod job;
pub mod limits;
pub mod metrics;
pub mod notice;
mod peer;
pub mod protocol;
mod readiness;
mod tail;

pub use aloft_system::processes;
pub use tail::start_of_last_lines;

/// Single-quotes `text` for a POSIX shell.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
