//! Exports the `minimal` world and no more. Each function traps: only its shape is of use.

#![cfg(target_arch = "wasm32")]

wit_bindgen::generate!({ path: "../../../wit", world: "minimal", stubs });

const SOURCE: &[u8] = b"name = 'minimal'\ntitle = 'Minimal'\nversion = '0.1.0'\n";

// SAFETY: in WebAssembly a named section is inert data.
#[unsafe(link_section = "aloft:manifest")]
static MANIFEST: [u8; SOURCE.len()] = *SOURCE.first_chunk().unwrap();
