//! The plugins and node agents that the build script compiled, and the projects that `plugin new` writes.

pub struct Embedded {
    /// A plugin's folder, or an agent's architecture as `uname -m` prints it.
    pub name: &'static str,
    pub bytes: &'static [u8],
    /// SHA-256, in hexadecimal.
    pub digest: &'static str,
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
