//! How the head reaches the agents on other nodes: through a tunnel that it keeps to an acceptor, by
//! an ssh login, or where there is no sshd, by a direct TCP connection from a dialler to a listener.

pub mod acceptor;
pub mod dialler;
mod handshake;
pub mod link;
pub mod listener;
pub mod sockets;
pub mod ssh;
pub mod tunnels;
