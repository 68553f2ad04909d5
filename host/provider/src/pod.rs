//! Programs that run in pods.

use tokio::io::DuplexStream;
use tokio::sync::{mpsc, oneshot};

/// One container, as [`crate::Connection::PodExec`] names it.
#[derive(Clone, Debug)]
pub struct Pod {
    pub context: String,
    pub namespace: String,
    pub name: String,
    pub container: String,
}

/// A program that is running in a pod. Dropping `exit` ends the connection.
pub struct PodProcess {
    pub input: DuplexStream,
    pub output: DuplexStream,
    /// Stays empty with a terminal.
    pub errors: DuplexStream,
    /// Takes the terminal's columns and rows.
    pub sizes: mpsc::UnboundedSender<(u16, u16)>,
    /// The exit code, or why there is none.
    pub exit: oneshot::Receiver<Result<i32, String>>,
}
