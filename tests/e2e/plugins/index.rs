//! Publishing to an index, and installing, upgrading and locking from it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use aloft_sim::program;
use serde_json::{Value, json};

use super::{listed, with_manifest};
use crate::harness::User;

const ONE_ORIGIN: &str = "origins = [{url = 'https://a.test'}]";
const TWO_ORIGINS: &str = "origins = [{url = 'https://a.test'}, {url = 'https://b.test'}]";

/// A plugin that compiles in an instant and does nothing.
pub fn release(name: &str, version: &str, rest: &str) -> Vec<u8> {
    let manifest = format!("name = '{name}'\ntitle = 'Nimbus'\nversion = '{version}'\n{rest}");
    with_manifest(super::MINIMAL, &manifest)
}

/// To the publisher's folder `public`.
pub fn publish(publisher: &User, component: &[u8], flags: &str) -> Value {
    publisher.write("new.wasm", component);
    publisher.json(&format!("plugin publish new.wasm --index public {flags}"))
}

pub fn subscribe(user: &User, publisher: &User) {
    let folder = publisher.path("public");
    user.ok(&format!("plugin index add main {}", folder.display()));
}

fn lock_entry(release: &Value) -> String {
    let line = |key: &str| format!("{key} = {}\n", release[key]);
    let lines = ["name", "version", "digest", "publisher"].map(line);
    format!("[[plugin]]\n{}", lines.concat())
}

/// Python's static server, on a port of its own choice.
struct WebServer {
    url: String,
    process: Child,
}

impl WebServer {
    fn start(user: &User) -> Option<Self> {
        let python = program("python3")?;
        let mut command = user.program(python.to_str()?, "-u -m http.server -b 127.0.0.1 0");
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let mut greeting = String::new();
        let mut output = BufReader::new(process.stdout.as_mut().unwrap());
        output.read_line(&mut greeting).unwrap();
        let url = greeting.split(['(', ')']).nth(1).unwrap().to_owned();
        Some(Self { url, process })
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn a_published_plugin_is_found_and_installed_from_a_web_server() {
    let (publisher, user) = (User::new(), User::new());
    let Some(server) = WebServer::start(&publisher) else {
        return;
    };
    let first = publish(&publisher, &release("served", "1.9.0", ONE_ORIGIN), "");
    let second = publish(&publisher, &release("served", "1.10.0+a", ONE_ORIGIN), "");
    publish(
        &publisher,
        &release("served", "2.0.0", ""),
        "--min-aloft 99",
    );
    assert_eq!(first["publisher"], second["publisher"]);
    for file in fs::read_dir(publisher.path("public")).unwrap() {
        let mode = file.unwrap().metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o644);
    }

    let add = |folder: &str| format!("plugin index add web {}{folder}?token=secret", server.url);
    user.fails(&add("absent"), "invalid", &["cannot read the index", "404"]);
    user.ok(&add("public"));
    assert_eq!(
        user.json("plugin index list"),
        json!([{"name": "web", "address": format!("{}public/", server.url)}])
    );
    let found = &user.json("plugin search NIMB")[0];
    assert_eq!(
        [&found["name"], &found["version"], &found["index"]],
        ["served", "1.10.0+a", "web"]
    );
    assert_eq!(user.json("plugin search other"), json!([]));

    user.fails(
        "plugin install -y servd",
        "invalid",
        &["did you mean `served`?"],
    );
    user.fails("plugin install -y served@2", "invalid", &["needs aloft 99"]);
    user.run("plugin install served")
        .exits(1)
        .says(first["publisher"].as_str().unwrap())
        .says("reach https://a.test")
        .says("served 2.0.0 needs aloft 99")
        .says("add -y");
    assert!(listed(&user, "served").is_null());
    // A folder of the same name is not taken for the plugin.
    user.write("served/task.yaml", "run: echo");
    let installed = user.json("plugin install -y served");
    assert_eq!(installed["digest"], second["digest"]);

    user.ok("plugin index remove web");
    assert_eq!(listed(&user, "served"), installed);
    assert_eq!(user.json("plugin search"), json!([]));
}

#[test]
fn a_tampered_index_file_or_signature_is_refused() {
    let (publisher, user) = (User::new(), User::new());
    let genuine = release("guarded", "1.0.0", ONE_ORIGIN);
    let forged = release("guarded", "1.0.0", TWO_ORIGINS);
    let file = publish(&publisher, &genuine, "")["file"].clone();
    let file = file.as_str().unwrap();
    subscribe(&user, &publisher);
    let index = fs::read_to_string(publisher.path("public/index.json")).unwrap();

    publisher.write(file, &forged);
    user.fails(
        "plugin install -y guarded",
        "invalid",
        &["refused", "digest"],
    );
    let forged_digest = &publisher.shell(&format!("sha256sum {file}"))[..64];
    for (field, value) in [
        ("digest", format!("sha256:{forged_digest}")),
        ("version", "1.0.1".into()),
        ("min_aloft", "0.0.1".into()),
        ("signature", "0".repeat(128)),
    ] {
        let mut changed: Value = serde_json::from_str(&index).unwrap();
        changed["releases"][0][field] = value.into();
        publisher.write("public/index.json", changed.to_string());
        user.fails(
            "plugin install -y guarded",
            "invalid",
            &["refused", "signature"],
        );
    }
    user.fails("plugin search", "invalid", &["signature"]);
    let republish = "plugin publish new.wasm --index public";
    publisher.fails(republish, "invalid", &["signature"]);
    assert!(listed(&user, "guarded").is_null());

    // Publishing the same file mends the index's copy, and no other can have its version.
    publisher.write("public/index.json", index);
    publisher.ok(republish);
    assert_eq!(user.json("plugin inspect guarded")["version"], "1.0.0");
    publisher.write("new.wasm", forged);
    publisher.fails(republish, "invalid", &["already in the index"]);
}

#[test]
fn an_upgrade_asks_only_for_more_and_a_new_key_or_a_downgrade_needs_a_flag() {
    let (publisher, user) = (User::new(), User::new());
    let version = || listed(&user, "rising")["version"].clone();
    let pinned = publish(&publisher, &release("rising", "1", ONE_ORIGIN), "")["publisher"].clone();
    subscribe(&user, &publisher);
    user.ok("plugin install -y rising");
    assert_eq!(user.json("plugin upgrade")[0]["changed"], false);

    publish(&publisher, &release("rising", "2", ONE_ORIGIN), "");
    assert_eq!(
        user.json("plugin upgrade"),
        json!([{"name": "rising", "version": "2", "previous": "1", "changed": true}])
    );
    publish(&publisher, &release("rising", "3", TWO_ORIGINS), "");
    user.run("plugin upgrade rising")
        .exits(1)
        .says("+ reach https://b.test")
        .says("add -y");
    user.fails(
        "plugin install -y rising@1",
        "invalid",
        &["--allow-downgrade"],
    );
    assert_eq!(version(), "2");

    let aliased = format!("aliases = ['other']\n{ONE_ORIGIN}");
    publish(&publisher, &release("rising", "3.1", &aliased), "");
    user.run("plugin upgrade")
        .exits(1)
        .says("also called other")
        .says("add -y");

    user.write("rising/planted.wasm", release("rising", "9", ""));
    user.fails(
        "plugin install -y rising",
        "invalid",
        &["./rising", "--index"],
    );
    fs::remove_dir_all(user.path("rising")).unwrap();

    // The pin outlasts a file that is installed by hand.
    user.write("own.wasm", release("rising", "2", ONE_ORIGIN));
    assert_eq!(user.json("plugin install own.wasm")["publisher"], pinned);
    publisher.write("other.key", "07".repeat(32));
    let taken_over = publish(&publisher, &release("rising", "4", ""), "--key other.key");
    for command in ["upgrade", "install"] {
        let words = [pinned.as_str().unwrap(), "--allow-new-key"];
        user.fails(&format!("plugin {command} -y rising"), "invalid", &words);
    }
    user.run("plugin upgrade rising --allow-new-key")
        .exits(1)
        .says("add -y");
    user.ok("plugin upgrade -y rising --allow-new-key");
    assert_eq!(
        listed(&user, "rising")["publisher"],
        taken_over["publisher"]
    );

    let back = "plugin install -y rising@1 --allow-downgrade";
    user.fails(back, "invalid", &["--allow-new-key"]);
    user.ok(&format!("{back} --allow-new-key"));
    assert_eq!(version(), "1");
}

#[test]
fn a_sign_in_from_an_index_is_granted_whole_and_a_new_token_address_asks_again() {
    let (publisher, user) = (User::new(), User::new());
    let signing_in = |version, token_url| {
        let rest = format!(
            "origins = [{{url = 'https://a.test', credential = true}}]\n\
             [credential]\nscheme = 'oauth-client-credentials'\ntoken_url = '{token_url}'\n\
             [[credential.logins]]\nclient_id = {{env = 'TOKENED_CLIENT_ID'}}\n\
             client_secret = {{file = '~/.tokened_secret'}}"
        );
        release("tokened", version, &rest)
    };
    publish(&publisher, &signing_in("1", "https://a.test/token"), "");
    subscribe(&user, &publisher);
    let allow = "--allow '~/.tokened_secret'";
    user.fails("plugin install -y tokened", "invalid", &[allow]);
    user.ok(&format!("plugin install -y tokened {allow}"));
    assert_eq!(listed(&user, "tokened").get("problem"), Some(&Value::Null));

    publish(&publisher, &signing_in("2", "https://b.test/token"), "");
    user.run("plugin upgrade")
        .exits(1)
        .says("a token at https://b.test/token (new)")
        .says("add -y");
}

#[test]
fn a_lock_file_brings_the_same_file_and_decides_nothing_for_the_user() {
    let (author, user) = (User::new(), User::new());
    author.fails("plugin sync", "invalid", &["no aloft-plugins.lock"]);
    let first = publish(&author, &release("locked", "1", ONE_ORIGIN), "");
    subscribe(&author, &author);
    author.ok("plugin install -y locked");
    author.ok("plugin sync");
    publish(&author, &release("locked", "2", ONE_ORIGIN), "");
    let share = || fs::read_to_string(author.path("aloft-plugins.lock")).unwrap();
    let lock = share();
    user.write("aloft-plugins.lock", &lock);

    // The index is right there in the project, and still only the user can add it.
    std::os::unix::fs::symlink(author.path("public"), user.path("public")).unwrap();
    user.fails("plugin sync -y", "invalid", &["index add locked ./public"]);
    user.ok("plugin index add locked ./public");
    user.run("plugin sync")
        .exits(1)
        .says("reach https://a.test")
        .says("add -y");
    let digest = first["digest"].as_str().unwrap();
    user.write("other.lock", lock.replace(digest, "sha256:0"));
    user.fails(
        "plugin sync -y --file other.lock",
        "invalid",
        &["another digest"],
    );
    assert!(listed(&user, "locked").is_null());
    user.ok("plugin sync -y");
    assert_eq!(listed(&user, "locked")["digest"], digest);

    author.ok("plugin upgrade");
    author.fails("plugin sync -y", "invalid", &["--allow-downgrade"]);
    assert_eq!(author.json("plugin lock")[0]["version"], "2");
    user.write("next.lock", share());
    user.run("plugin sync --file next.lock")
        .exits(1)
        .says("add -y");

    fs::remove_dir_all(author.path("public")).unwrap();
    assert_eq!(user.json("plugin sync")[0]["changed"], false);
}

#[test]
fn a_flag_is_for_one_plugin_and_one_failure_holds_back_no_other() {
    let user = User::new();
    let here = "grants = ['this_machine']\nonly_when_named = true";
    let mut lock = String::new();
    for (name, rest) in [("left", here), ("right", here), ("plain", "")] {
        lock += &lock_entry(&publish(&user, &release(name, "1", rest), ""));
    }
    user.write("aloft-plugins.lock", lock);
    subscribe(&user, &user);
    let sync = "plugin sync -y --allow this-machine";
    user.fails(sync, "invalid", &["aloft plugin install right@1"]);
    assert!(listed(&user, "left").is_null());
    assert_eq!(listed(&user, "plain")["version"], "1");

    user.ok("plugin install -y right@1 --allow this-machine");
    assert_eq!(user.json(sync)[0]["changed"], true);
}

#[test]
fn a_second_index_takes_over_no_plugin() {
    let (publisher, stranger, user) = (User::new(), User::new(), User::new());
    publish(&publisher, &release("contested", "1", ""), "");
    publish(&stranger, &release("contested", "9", ""), "");
    subscribe(&user, &publisher);
    let other = stranger.path("public").display().to_string();
    user.fails(
        &format!("plugin index add main {other}"),
        "invalid",
        &["already"],
    );
    user.ok(&format!("plugin index add other {other}"));
    let install = "plugin install -y contested";
    user.fails(install, "invalid", &["different publishers", "--index"]);

    // Nor does a project choose for the user.
    let theirs = &user.json("plugin search")[1];
    user.write("aloft-plugins.lock", lock_entry(theirs));
    user.fails("plugin sync -y", "invalid", &["different publishers"]);

    fs::rename(publisher.path("public"), publisher.path("away")).unwrap();
    user.fails(install, "invalid", &["cannot read the index main"]);
    user.fails("plugin sync -y", "invalid", &["cannot read the index main"]);
    user.run("plugin search")
        .exits(0)
        .says("cannot read the index main");
    fs::rename(publisher.path("away"), publisher.path("public")).unwrap();

    user.ok(&format!("{install} --index main"));
    assert_eq!(user.json("plugin upgrade -y")[0]["version"], "1");
}

#[test]
fn an_error_about_an_unknown_cloud_says_how_to_get_its_plugin() {
    let user = User::new();
    let words = ["aloft plugin install nimbus"];
    user.fails("plan --infra nimbus true", "invalid", &words);
    user.fails("check nimbus", "invalid", &words);
    // SkyPilot has this one, so a task may name it.
    let words = ["aloft plugin install vsphere"];
    user.fails("launch -y --infra vsphere true", "infeasible", &words);
    user.fails("plugin install vsphere", "invalid", &["plugin index add"]);
    user.fails("plugin install k8s", "invalid", &["kubernetes is bundled"]);
    user.fails("plugin upgrade runpod", "invalid", &["bundled"]);
}

#[test]
fn a_project_is_published_only_with_a_build_of_its_present_sources() {
    let user = User::new();
    user.write("nimbus/nimbus.wasm", release("nimbus", "1", ""));
    user.write("nimbus/manifest.toml", "");
    user.shell("touch -t 202001010000 nimbus/nimbus.wasm");
    let publish = "plugin publish nimbus --index public";
    user.fails(
        publish,
        "invalid",
        &["manifest.toml has changed", "cargo build"],
    );
    assert!(!user.path("public").exists());

    user.shell("touch -r nimbus/manifest.toml nimbus/nimbus.wasm");
    assert_eq!(user.json(publish)["version"], "1");
}
