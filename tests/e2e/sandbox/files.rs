//! Reading a plugin's file, and keeping what was compiled from it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aloft_provider::{EndAction, ErrorKind, Provider};
use aloft_sandbox::{FileError, Limits, PluginFile, Runtime};

use super::{PROBE, Probe, Setup, assert_has, machine_ref};
use crate::harness::guests;
use crate::harness::plugin::RUNTIME;

const MINIMAL: &str = "aloft-test-minimal";

fn refusal(bytes: impl Into<Vec<u8>>) -> FileError {
    PluginFile::new(bytes.into())
        .err()
        .expect("the file was accepted")
}

/// The probe with each `old` overwritten by `new`, which is as long.
fn patched(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = guests::build(PROBE);
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
        }
    }
    bytes
}

#[test]
fn each_kind_of_wrong_file_is_told_apart() {
    let mut whole = guests::build(PROBE);
    assert_eq!(
        PluginFile::new(whole.clone()).unwrap().manifest.name,
        "probe"
    );
    assert_eq!(refusal(b""), FileError::NotWasm);
    assert_eq!(refusal(b"<html>Not found</html>"), FileError::NotWasm);
    assert_eq!(refusal(b"\0asm\x01\0\0\0"), FileError::NotComponent);
    assert_eq!(refusal(&whole[..8]), FileError::NotPlugin);
    assert_eq!(
        refusal(patched("provision@0.1.1", "provision@0.2.0")),
        FileError::OtherContract("0.2.0".into())
    );
    assert_eq!(
        refusal(patched("aloft:manifest", "other:manifest")),
        FileError::NoManifest
    );
    assert!(matches!(
        refusal(patched("name = \"probe\"", "name = \"../..\"")),
        FileError::BadManifest(_)
    ));
    whole.resize(PluginFile::MAX_BYTES + 1, 0);
    assert_eq!(refusal(whole), FileError::TooBig);
}

#[test]
fn a_file_that_is_cut_short_is_called_so() {
    let whole = guests::build(PROBE);
    for length in [
        6,
        whole.len() / 3,
        whole.len() / 2,
        whole.len() * 2 / 3,
        whole.len() - 1,
    ] {
        let error = refusal(&whole[..length]);
        assert!(
            matches!(error, FileError::Damaged(_)),
            "at {length} of {}: {error}",
            whole.len()
        );
    }
}

/// The probe with a table of list prices, in a custom section at its end.
fn with_prices(name: &str, price: &str) -> Probe {
    let section = format!(
        "\x0caloft:prices as_of = '2026-01'\nplaces.all = ['here']\n\
         machines = [{{ name = \"{name}\", vcpus = 1, memory_gib = 1, price = {price}, places = 'all' }}]"
    );
    let id_and_length = [0, section.len() as u8 | 0x80, (section.len() >> 7) as u8];
    Setup::default().load_from(
        [
            &guests::build(PROBE),
            &id_and_length[..],
            section.as_bytes(),
        ]
        .concat(),
        RUNTIME.clone(),
    )
}

#[test]
fn list_prices_are_checked_like_a_catalog() {
    let listing = |price| {
        with_prices("small", price)
            .plugin
            .price_table()
            .unwrap()
            .listing()
    };
    assert_eq!(listing("1.5").unwrap().offers[0].price, Some(1.5));
    for bad in ["-1.5", "nan"] {
        assert_has(&listing(bad).unwrap_err(), "negative or not a number");
    }
    let probe = with_prices("\\u001b[2J", "1.5");
    assert!(probe.plugin.price_table().is_none());
    assert_has(&probe.shown()[0], "control code");
}

#[tokio::test]
async fn the_optional_interfaces_may_be_absent() {
    let plugin = Setup::default()
        .load_from(guests::build(MINIMAL), RUNTIME.clone())
        .plugin;
    let machine = machine_ref("m-1");
    for (error, interface) in [
        (plugin.stop(&machine, None).await.unwrap_err(), "power"),
        (plugin.start(&machine, None).await.unwrap_err(), "power"),
        (
            plugin
                .arm(&machine, EndAction::Stop, None)
                .await
                .unwrap_err(),
            "self_end",
        ),
    ] {
        assert_eq!(error.kind, ErrorKind::Unsupported);
        assert_has(&error.message, interface);
    }
    // Its functions trap, which shows that a required one is found and entered.
    assert_has(
        &plugin.terminate(&machine, None).await.unwrap_err().message,
        "it crashed",
    );
}

/// Loads a plugin as a new command would, and makes a call that needs an instance.
async fn load_with(cache: &Path) {
    let plugin = Setup::default()
        .load_from(guests::build(MINIMAL), Arc::new(Runtime::new(cache.into())))
        .plugin;
    let error = plugin.stop(&machine_ref("m-1"), None).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported, "{error}");
}

#[tokio::test]
async fn compiled_code_is_reused_unless_it_is_damaged() {
    let cache = tempfile::tempdir().unwrap();
    load_with(cache.path()).await;
    let mut files = fs::read_dir(&cache)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let path = files.find(|path| path.extension().is_none()).unwrap();
    // Compiling puts a new file in the old one's place.
    let inode = || fs::metadata(&path).unwrap().ino();
    let (first, sound) = (inode(), fs::read(&path).unwrap());
    load_with(cache.path()).await;
    assert_eq!(inode(), first);

    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped[..], &sound[..10]] {
        fs::write(&path, damaged).unwrap();
        load_with(cache.path()).await;
        assert!(
            fs::read(&path).unwrap() == sound,
            "the damaged file was not replaced"
        );
    }
}

#[tokio::test]
async fn compiling_has_a_time_limit() {
    let limits = Limits {
        compile_time: Duration::ZERO,
        ..Limits::default()
    };
    // While this lock is held, no compiling in this cache can end.
    let cache = tempfile::tempdir().unwrap();
    load_with(cache.path()).await;
    let files: Vec<_> = fs::read_dir(&cache)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let lock = fs::File::open(
        files
            .iter()
            .find(|path| path.extension().is_some())
            .unwrap(),
    )
    .unwrap();
    lock.lock().unwrap();
    fs::remove_file(
        files
            .iter()
            .find(|path| path.extension().is_none())
            .unwrap(),
    )
    .unwrap();
    let runtime = Arc::new(Runtime::new(cache.path().into()));
    let plugin = Setup {
        limits,
        ..Setup::default()
    }
    .load_from(guests::build(MINIMAL), runtime)
    .plugin;
    assert_has(
        &plugin.compile().await.unwrap_err().message,
        "compiling it takes over",
    );
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_only_costs_time() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    load_with(not_a_folder.path()).await;
}

#[test]
fn what_was_taken_out_of_a_bundled_plugin_is_what_its_file_holds() {
    let told = |file: PluginFile| {
        let (source, prices) = (file.manifest_source(), file.price_table());
        format!(
            "{source} {:?} {:?} {prices:?}",
            file.manifest,
            file.sign_in().is_some()
        )
    };
    for (plugin, sections) in aloft_bundle::PLUGINS.iter().zip(aloft_bundle::SECTIONS) {
        let prepared = PluginFile::prepared(aloft_sandbox::Prepared {
            bytes: plugin.bytes,
            digest: plugin.digest,
            manifest: sections.manifest,
            manifest_json: sections.manifest_json,
            prices_json: sections.prices_json,
        });
        let scanned = PluginFile::embedded(plugin.bytes, plugin.digest).unwrap();
        assert_eq!(plugin.name, scanned.manifest.name);
        assert_eq!(sections.aliases, scanned.manifest.aliases);
        assert_eq!(sections.config_keys, scanned.manifest.config_keys);
        assert_eq!(told(prepared.unwrap()), told(scanned));
    }
}
