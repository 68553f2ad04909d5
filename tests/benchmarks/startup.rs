//! Commands that should answer at once.

use std::fs;

use crate::measure::{Peer, Report, median, milliseconds, side_by_side};
use crate::user::User;

const RUNS: usize = 51;

pub fn run(report: &mut Report, peer: &Peer) {
    let mut user = User::new();
    let with_config = milliseconds(RUNS, &mut user.command("status"));
    let figures = format!("{with_config:.1} ms");
    report.add(
        "`status`, with settings for every cloud",
        figures,
        "none",
        true,
    );
    // The peer has no settings either. With no cluster, these commands ask no cloud.
    fs::remove_file(user.aloft_home().join("config.yaml")).unwrap();
    user.variables
        .retain(|(name, _)| !name.ends_with("_ENDPOINT"));
    let programs = [user.command("--version"), user.program("true", "")];
    let [ours, empty] = side_by_side(10 * RUNS, programs);
    let figures = format!("{ours:.2} ms; an empty program {empty:.2} ms");
    report.add("Start-up, as `--version`", figures, "none", true);
    for (arguments, theirs, target) in [
        ("--help", &peer.help, 300.0),
        ("status", &peer.status, 1000.0),
    ] {
        let theirs = theirs
            .as_ref()
            .map(|line| milliseconds(5, &mut Peer::command(line)));
        report.faster(
            &format!("`{arguments}`"),
            milliseconds(RUNS, &mut user.command(arguments)),
            theirs,
            target,
        );
    }
    let first_plan = |has_account: bool| {
        let sim = aloft_sim::Sim::<aloft_sim::clouds::aws::Aws>::bare();
        median(5, || {
            let user = if has_account {
                User::of(&sim)
            } else {
                User::new()
            };
            fs::remove_dir_all(user.aloft_home().join("cache")).unwrap();
            milliseconds(1, &mut user.command("plan --cpus 2+"))
        })
    };
    for (what, time) in [
        ("with no account", first_plan(false)),
        (
            "compiling one plugin and fetching its prices",
            first_plan(true),
        ),
    ] {
        report.add(
            &format!("The first `plan`, {what}"),
            format!("{time:.0} ms"),
            "under 2000",
            time < 2000.0,
        );
    }
}

/// A whole Python process that imports the package and lists the clusters.
pub fn python(report: &mut Report, peer: &Peer) {
    let user = User::new();
    let mut ours = user.program("python3", "-c 'import aloft; aloft.get(aloft.status())'");
    ours.env("ALOFT_BINARY", env!("CARGO_BIN_EXE_aloft"))
        .env(
            "PYTHONPATH",
            concat!(env!("CARGO_MANIFEST_DIR"), "/../python"),
        )
        .env("PYTHONPYCACHEPREFIX", user.path("bytecode"));
    let theirs = peer.python.as_ref();
    report.faster(
        "`import aloft` and `status()`",
        milliseconds(RUNS, &mut ours),
        theirs.map(|line| milliseconds(5, &mut Peer::command(line))),
        30.0,
    );
}
