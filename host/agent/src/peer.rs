use serde::{Deserialize, Serialize};

/// A node, as the head reaches it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// For `SKYPILOT_NODE_IPS`.
    pub address: String,
    /// Starts a session with its agent. Empty for the head itself.
    pub command: Vec<String>,
}

impl Peer {
    /// The node that is asking, whose address does not matter.
    pub fn itself() -> Self {
        Self {
            address: String::new(),
            command: Vec::new(),
        }
    }
}
