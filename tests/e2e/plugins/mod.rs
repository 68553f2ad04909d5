//! Plugins from outside, through the real binary.

mod admission;
mod broken;
mod hostile;
mod install;
mod sources;

use serde_json::Value;

use crate::harness::{User, guests};

const EXAMPLE: &str = "aloft-plugin-acme";
const FAULTY: &str = "aloft-test-faulty";
const MINIMAL: &str = "aloft-test-minimal";

/// The component with another manifest, in a custom section at its end.
fn with_manifest(package: &str, manifest: &str) -> Vec<u8> {
    let section = format!("\x0ealoft:manifest{manifest}");
    let length = section.len();
    let id_and_length = [0, length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8];
    [&guests::build(package), &id_and_length[..], section.as_bytes()].concat()
}

/// A plugin that compiles in an instant and does nothing. `rest` is the remainder of its manifest.
fn shell(name: &str, rest: &str) -> Vec<u8> {
    with_manifest(MINIMAL, &format!("name = '{name}'\ntitle = 'Shell'\nversion = '1.0'\n{rest}"))
}

/// The part of a manifest that sends the key in `source` to one origin.
fn key_from(source: &str) -> String {
    format!(
        "origins = [{{url = 'https://api.shell.test', credential = true}}]\n\
         credential = {{scheme = 'header', header = 'key', sources = [{source}]}}\n"
    )
}

/// Installs it, with its requests sent to a closed port unless the user has an endpoint for it.
fn install(user: &mut User, component: &[u8]) -> Value {
    user.write("plugin.wasm", component);
    let info = user.json("plugin install -y plugin.wasm");
    let variable = format!("ALOFT_{}_ENDPOINT", info["name"].as_str().unwrap().to_uppercase().replace('-', "_"));
    user.variables.insert(0, (variable, "http://127.0.0.1:1".into()));
    info
}

/// Null if there is none of that name.
fn listed(user: &User, name: &str) -> Value {
    let plugins = user.json("plugin list");
    plugins.as_array().unwrap().iter().find(|plugin| plugin["name"] == name).cloned().unwrap_or_default()
}

fn add_to_config(user: &User, lines: &str) {
    let path = user.aloft_home().join("config.yaml");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + lines).unwrap();
}
