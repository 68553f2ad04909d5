//! Ways to drive the product from a test.

pub mod guests;
pub mod plugin;
mod user;

use std::path::{Path, PathBuf};

pub use user::{Run, User, interrupt, on_ssh};

/// Compiled plugins, shared by all tests.
pub fn compile_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")
}
