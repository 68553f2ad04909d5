//! The figures of `docs/benchmarks.md`. Each target is a ratio of two measurements in this one run.
//!
//! `cargo bench -p aloft -- [--peer COMMAND] [planning] [nodes] [refresh]`

mod measure;
mod nodes;
mod planning;
mod refresh;
#[path = "../e2e/harness/user.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod user;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn compile_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")
}

fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let peer = arguments
        .iter()
        .position(|argument| argument == "--peer")
        .and_then(|at| arguments.drain(at..at + 2).next_back());
    let is_asked = |group: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == group);
    let mut report = measure::Report::default();
    if is_asked("planning") {
        planning::run(&mut report, peer.as_deref());
    }
    if is_asked("nodes") {
        nodes::run(&mut report);
    }
    if is_asked("refresh") {
        refresh::run(&mut report);
    }
    println!("\n{}", report.rows.join("\n"));
    ExitCode::from(u8::from(report.has_missed))
}
