//! Reaching a node: transports, the agent's protocol, and sending files.

mod carrier;
mod error;
mod git;
mod ignoring;
mod jump_host;
mod known_hosts;
mod listed;
mod pod_ssh;
mod pod_terminal;
mod proxy;
mod route;
mod session;
mod snapshot;
mod ssh;
mod symptom;
mod sync;
mod this_machine;
mod transport;
mod tunnels;
mod turn;

pub use aloft_agent::folder_node::{FolderNode, remove_folder};
pub use aloft_agent::{
    frame, hooks, job, limits, metrics, notice, protocol, shell_quote, start_of_last_lines,
};
pub use carrier::{Carrier, Reader, Writer};
pub use error::NodeError;
pub use git::checkout;
pub use jump_host::{JumpError, JumpHost};
pub use listed::{HostEntry, HostSource, SshHosts, UsersSsh};
pub use pod_ssh::PodSshServer;
pub use proxy::{Proxy, Tunnel};
pub use route::{PodShell, Route, Shell};
pub use session::{AgentBinary, Session};
pub use snapshot::{Filter, Snapshot};
pub use ssh::{ClusterSsh, SshNode, ssh_include_line};
pub use symptom::Symptom;
pub use this_machine::LocalNodes;
pub use transport::{AgentTransport, LinkedAgents, Transport};
pub use tunnels::Head;

type Result<T> = std::result::Result<T, NodeError>;
