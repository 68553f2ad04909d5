//! Compiles every plugin and the node agent for their own targets, so that `cargo build` alone yields
//! the whole product.

mod scaffolds;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

const INPUTS: [&str; 7] = [
    "wit",
    "plugins",
    "host/agent",
    "host/base",
    "host/system",
    "Cargo.toml",
    "Cargo.lock",
];
const PLUGIN_TARGET: &str = "wasm32-wasip2";
/// Each with what `uname -sm` prints there.
const AGENT_TARGETS: [(&str, &str); 2] = [
    ("Linux x86_64", "x86_64-unknown-linux-musl"),
    ("Linux aarch64", "aarch64-unknown-linux-musl"),
];

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={}", format!("{error:#}").replace('\n', " "));
    }
}

fn build() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?)
        .join("../..")
        .canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let target_dir = shared_target_dir(&out)?;

    let mut names = Vec::new();
    for entry in fs::read_dir(root.join("plugins"))? {
        let folder = entry?.path();
        if folder.join("manifest.toml").exists() {
            names.extend(
                folder
                    .file_name()
                    .and_then(|name| name.to_str())
                    .map(str::to_owned),
            );
        }
    }
    names.sort();
    let packages: Vec<String> = names
        .iter()
        .map(|name| format!("aloft-plugin-{name}"))
        .collect();
    let built = compile(&root, &target_dir, PLUGIN_TARGET, &packages, &[], "")?;
    let mut plugins = String::new();
    let mut sections = String::new();
    for (name, package) in names.iter().zip(&packages) {
        sections += &sections_of(&root.join("plugins").join(name))?;
        plugins += &embed(
            name,
            &built.join(package.replace('-', "_")).with_extension("wasm"),
            &out,
        )?;
    }

    let agents = embed_agents(&root, &target_dir, &out)?;
    let source = format!(
        "pub static PLUGINS: &[Embedded] = &[{plugins}];\npub static AGENTS: &[Embedded] = &[{agents}];\n\
         pub static SECTIONS: &[Sections] = &[{sections}];\n"
    );
    Ok(fs::write(
        out.join("embedded.rs"),
        source + &scaffolds::embed(&root)?,
    )?)
}

/// Beside `debug` and `release`, so that those, clippy and builds for other systems share one copy.
fn shared_target_dir(out: &Path) -> Result<PathBuf> {
    let outside = "OUT_DIR is not inside a target folder";
    let mut folder = out.ancestors().nth(4).context(outside)?;
    if folder.ends_with(env::var("TARGET")?) {
        folder = folder.parent().context(outside)?;
    }
    Ok(folder.join("guests"))
}

/// Returns their entries.
fn embed_agents(root: &Path, target_dir: &Path, out: &Path) -> Result<String> {
    let features: &[&str] = match env::var_os("CARGO_FEATURE_PORTABLE") {
        Some(_) => &["aloft-system/portable"],
        None => &[],
    };
    let entry = |system: &str, target: &str, flags: &str| {
        let package = ["aloft-agent".into()];
        let built = compile(root, target_dir, target, &package, features, flags)?;
        embed(system, &built.join("aloft-agent"), out)
    };
    let mut entries = String::new();
    for (system, target) in AGENT_TARGETS {
        entries += &entry(system, target, "-Clinker=rust-lld")?;
    }
    // A Mac's local nodes run one of its own. Linking that takes Apple's SDK, which a lint can do without.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var("CARGO_CFG_TARGET_OS")? == "macos" && env::var_os("CLIPPY_ARGS").is_none() {
        // With no processor in its name, since under Rosetta a shell may print either.
        entries += &entry("Darwin", &env::var("TARGET")?, "")?;
    }
    Ok(entries)
}

/// Returns the entry of the plugin in this folder.
fn sections_of(folder: &Path) -> Result<String> {
    let parse = |text: &str| {
        let table = text.parse::<toml::Table>();
        table.with_context(|| format!("in {}", folder.display()))
    };
    let manifest = fs::read_to_string(folder.join("manifest.toml"))?;
    let mut rest = parse(&manifest)?;
    let credential = rest.remove("credential");
    let parts = json!({"credential": credential, "grants": rest.get("grants"), "rest": rest});
    let prices = fs::read_to_string(folder.join("prices.toml")).ok();
    let prices = prices.as_deref().map(parse).transpose()?;
    let words = |key| {
        rest.get(key)
            .cloned()
            .map(toml::Value::try_into)
            .transpose()
    };
    let aliases: Vec<String> = words("aliases")?.unwrap_or_default();
    let config_keys: Vec<String> = words("config_keys")?.unwrap_or_default();
    Ok(format!(
        "Sections {{ aliases: &{aliases:?}, config_keys: &{config_keys:?}, manifest: {manifest:?}, \
         manifest_json: {:?}, prices_json: {:?} }},",
        parts.to_string(),
        prices.as_ref().map(serde_json::to_string).transpose()?
    ))
}

/// Returns the folder that holds the results.
fn compile(
    root: &Path,
    target_dir: &Path,
    target: &str,
    packages: &[String],
    features: &[&str],
    flags: &str,
) -> Result<PathBuf> {
    ensure_target(target)?;
    let profile = match env::var("PROFILE")?.as_str() {
        "release" => "embedded-release",
        _ => "embedded",
    };
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(root)
        .args([
            "build",
            "--profile",
            profile,
            "--target",
            target,
            "--target-dir",
        ])
        .arg(target_dir);
    for package in packages {
        cargo.args(["--package", package]);
    }
    for feature in features {
        cargo.args(["--features", feature]);
    }
    // Flags, lints and folders meant for the host's build do not suit these.
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("CARGO_BUILD_BUILD_DIR", target_dir);
    cargo
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS");
    let status = cargo
        .stdout(std::io::stderr())
        .status()
        .context("cannot run cargo")?;
    if !status.success() {
        // Cargo shows a build script's stderr, and so the compiler's messages, only on a failing exit.
        eprintln!("building {} for {target} failed", packages.join(", "));
        std::process::exit(1);
    }
    Ok(target_dir.join(target).join(profile))
}

fn ensure_target(target: &str) -> Result<()> {
    let printed = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", target])
        .output()?;
    let library = PathBuf::from(String::from_utf8(printed.stdout)?.trim());
    if library.exists() {
        return Ok(());
    }
    println!("cargo::warning=adding the Rust target {target} with rustup");
    let added = Command::new("rustup")
        .args(["target", "add", target])
        .stdout(std::io::stderr())
        .status();
    ensure!(
        added.is_ok_and(|status| status.success()) && library.exists(),
        "aloft needs the Rust target {target}, and rustup could not add it. Run `rustup target add {target}`, \
         or install that target's standard library the way that you installed Rust, and build again."
    );
    Ok(())
}

/// Copies the file, since another profile's build may replace it, and returns its entry.
fn embed(name: &str, file: &Path, out: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let copy = out.join(name);
    fs::write(&copy, &bytes)?;
    let digest = hex::encode(Sha256::digest(&bytes));
    Ok(format!(
        "Embedded {{ name: {name:?}, bytes: include_bytes!({copy:?}), digest: {digest:?} }},"
    ))
}
