//! What people do between `launch` and `down`.

mod autostop;
mod files;
mod jobs;
mod nodes;
mod shell;
mod tunnels;

use std::path::PathBuf;

use crate::harness::User;

/// A user with the cluster `a` up on this machine.
fn with_local_cluster(flags: &str) -> User {
    let user = User::new();
    user.ok(&format!("launch -y -c a --infra local {flags}"));
    user
}

fn home_of_head(user: &User) -> PathBuf {
    user.ok("ssh a pwd").trim().into()
}

fn await_status(user: &User, job: u32, status: &str) {
    aloft_sim::eventually(status, || {
        user.run(&format!("logs a {job} --status"))
            .stdout
            .ends_with(&format!(": {status}\n"))
            .then_some(())
    });
}

fn await_log(user: &User, job: u32, words: &str) -> String {
    aloft_sim::eventually(words, || {
        Some(user.run(&format!("logs a {job} --no-follow")).stdout)
            .filter(|log| log.contains(words))
    })
}
