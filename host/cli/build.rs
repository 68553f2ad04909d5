//! Links a release so that it starts sooner.

use std::path::Path;
use std::{env, fs, io};

/// What `status`, `--help` and `plan` run. Scattered over the program, it costs a page fault for every
/// few functions. A name that no longer exists does no harm.
const FIRST_FUNCTIONS: &str = include_str!("first_functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=first_functions.txt");
    if variable("PROFILE") != "release" || variable("TARGET") != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    // Some linkers, such as mold, read no scripts.
    if !variable("CARGO_ENCODED_RUSTFLAGS").is_empty() || !variable("MOLD_PATH").is_empty() {
        return Ok(());
    }
    let linker = variable("RUSTC_LINKER");
    if linker.is_empty() {
        // The unwinder is then in the program, as it is with Zig, and one library fewer is loaded.
        link_with("-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
    }
    if linker.is_empty() || linker.contains("zig") {
        let script = Path::new(&variable("OUT_DIR")).join("first_functions.ld");
        fs::write(&script, ordering_script())?;
        link_with("-T");
        link_with(&script.to_string_lossy());
    }
    Ok(())
}

fn ordering_script() -> String {
    let sections = FIRST_FUNCTIONS
        .lines()
        .map(|name| format!("*(.text.{name})\n"));
    let sections = String::from_iter(sections);
    format!("SECTIONS {{ .text.first : {{\n{sections}}} }} INSERT BEFORE .text;\n")
}

fn link_with(argument: &str) {
    println!("cargo::rustc-link-arg-bins={argument}");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
