//! Nodes that are Acme's servers.

mod api;
mod cloud;

pub use cloud::Cloud;

aloft_sdk::plugin!(Cloud, manifest = "../manifest.toml");
