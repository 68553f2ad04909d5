//! The head's tunnels, through which the workers are reached.

use std::collections::BTreeSet;
use std::fs;

use aloft_sim::clouds::fluidstack::FluidStack;
use aloft_sim::{Sim, eventually};

use super::{await_log, await_status};
use crate::harness::{User, on_ssh};

const LAUNCH: &str = "launch -y -c a --infra fluidstack --gpus RTXA6000 --num-nodes 3";
/// sshd sets this for each login, and the client's port tells two of them apart.
const SAY_LOGIN: &str = "echo login $SSH_CONNECTION";
/// For the command line of a tunnel's ssh.
const TUNNELS: &str = "\"^ssh -F $HOME/.*aloft-tunnels\"";

fn three_nodes() -> Option<(Sim<FluidStack>, User)> {
    let sim = on_ssh::<FluidStack>()?;
    let user = User::of(&sim);
    user.ok(LAUNCH);
    Some((sim, user))
}

/// The logins under which the workers' scripts have run.
fn logins_in(log: &str) -> BTreeSet<String> {
    let of_workers = log.lines().filter(|line| !line.starts_with("(rank 0)"));
    of_workers.map(str::to_owned).collect()
}

fn logins_of_a_job(user: &User) -> BTreeSet<String> {
    let logins = logins_in(&user.ok(&format!("exec a --num-nodes 3 '{SAY_LOGIN}'")));
    assert_eq!(logins.len(), 2, "{logins:?}");
    logins
}

/// How many nodes this computer holds a connection to.
fn own_logins(user: &User) -> usize {
    let config = user.shell("ls $ALOFT_HOME/clusters/*/own_ssh_config");
    let check = |node| format!("ssh -F {} -O check {node} 2>&1; true", config.trim());
    let answers = ["a", "a-worker1", "a-worker2"].map(|node| user.shell(&check(node)));
    let running = answers.iter().filter(|it| it.contains("Master running"));
    running.count()
}

#[test]
fn each_node_is_logged_in_to_once_for_all_stages_and_jobs() {
    let Some(sim) = on_ssh::<FluidStack>() else {
        return;
    };
    let user = User::of(&sim);
    user.write("sent.txt", "sent");
    let task = format!("workdir: .\nsetup: {SAY_LOGIN}\nrun: test -e sent.txt && {SAY_LOGIN}\n");
    user.write("task.yaml", task);
    let log = user.ok(&format!("{LAUNCH} task.yaml"));
    assert_eq!(log.lines().count(), 6, "{log}");
    assert_eq!(logins_of_a_job(&user), logins_in(&log));
    assert_eq!(own_logins(&user), 1);

    // The keys that the head met are pinned here.
    user.ok("ssh -o StrictHostKeyChecking=yes a-worker2 true");

    user.ok("exec a -d --num-nodes 3 'echo $$ >pid; echo going; sleep 600'");
    await_log(&user, 3, "(rank 2) going");
    user.ok("cancel -y a 3");
    await_status(&user, 3, "CANCELLED");
    user.run("ssh a-worker2 'kill -0 $(cat sky_workdir/pid)'")
        .exits(1);
    user.ok("down -y a");
}

#[test]
fn a_job_outlives_its_tunnels_between_stages_and_the_next_one_has_new_ones() {
    let Some((_sim, user)) = three_nodes() else {
        return;
    };
    let first = logins_of_a_job(&user);
    // It holds all the GPUs, so the next job has its tunnels and waits.
    let hold = "until [ -e ~/go ]; do sleep 0.1; done";
    user.ok(&format!("exec a -d --gpus RTXA6000 '{hold}'"));
    user.ok(&format!(
        "exec a -d --num-nodes 3 --gpus RTXA6000 '{SAY_LOGIN}'"
    ));
    user.ok(&format!("ssh a 'pkill -f {TUNNELS}'"));
    eventually("the tunnels end", || {
        (user.run(&format!("ssh a 'pgrep -f {TUNNELS}'")).code == 1).then_some(())
    });
    user.ok("ssh a touch go");
    await_status(&user, 3, "SUCCEEDED");
    let by_login = logins_in(&user.ok("logs a 3"));
    assert!(by_login.len() == 2 && by_login.is_disjoint(&first));

    let renewed = logins_of_a_job(&user);
    assert!(renewed.is_disjoint(&first));
    assert_eq!(logins_of_a_job(&user), renewed);
    assert_eq!(own_logins(&user), 1);
    user.ok("down -y a");
}

#[test]
fn a_worker_whose_sshd_forwards_nothing_is_logged_in_to() {
    let Some((_sim, user)) = three_nodes() else {
        return;
    };
    let keys = format!("{}/../authorized_keys", user.ok("ssh a-worker1 pwd").trim());
    let restricted = format!("no-port-forwarding {}", fs::read_to_string(&keys).unwrap());
    fs::write(&keys, restricted).unwrap();
    user.ok(&format!("ssh a 'pkill -f {TUNNELS}'"));

    let [first, second] = [(); 2].map(|()| logins_of_a_job(&user));
    let kept = Vec::from_iter(first.intersection(&second));
    assert!(
        kept.len() == 1 && kept[0].starts_with("(rank 2)"),
        "{kept:?}"
    );
    assert_eq!(own_logins(&user), 2);
    user.ok("down -y a");
}
