//! Reaching a node: transports, the agent's protocol, and sending files.

mod carrier;
mod error;
mod git;
mod ignoring;
mod route;
mod session;
mod snapshot;
mod ssh;
mod sync;
mod this_machine;

pub use aloft_agent::{job, protocol};
pub use error::NodeError;
pub use git::checkout;
pub use route::{PodShell, Route, Shell};
pub use session::Session;
pub use snapshot::Snapshot;
pub use ssh::{ClusterSsh, SshNode};
pub use this_machine::LocalNodes;

type Result<T> = std::result::Result<T, NodeError>;
