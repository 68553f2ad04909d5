//! The checks. `docs/plugin-testing.md` says what each one proves.

pub mod catalog;
pub mod cleanup;
pub mod features;
pub mod manifest;
pub mod ports;
pub mod purchase;
pub mod recovery;
mod rehearsal;
