//! The plugins and node agents that the build script compiled, and the projects that `plugin new` writes.

use aloft_node::{AgentBinary, LinkedAgents};

pub struct Embedded {
    /// A plugin's folder, or an agent's system as `uname -sm` prints it.
    pub name: &'static str,
    pub bytes: &'static [u8],
    /// SHA-256, in hexadecimal.
    pub digest: &'static str,
}

/// What the plugin at the same position carries about itself.
pub struct Sections {
    pub aliases: &'static [&'static str],
    pub config_keys: &'static [&'static str],
    pub manifest: &'static str,
    pub manifest_json: &'static str,
    pub prices_json: Option<&'static str>,
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

inventory::submit!(LinkedAgents(agents));

fn agents() -> Vec<AgentBinary> {
    let binary = |agent: &Embedded| AgentBinary {
        system: agent.name,
        bytes: agent.bytes,
        digest: agent.digest,
    };
    AGENTS.iter().map(binary).collect()
}
