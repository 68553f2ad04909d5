//! Jobs on several nodes.

use aloft_sim::clouds::lambda::Lambda;
use aloft_sim::{Clock, Cloud, Machines, Sim, eventually};

use super::{await_log, await_status, with_local_cluster};
use crate::harness::{User, spare_port};

/// Every rank listens at its own address, and greets every rank.
const MEET: &str = r#"
num_nodes: 3
workdir: .
setup: echo "setup $SKYPILOT_SETUP_NODE_RANK/$SKYPILOT_NUM_NODES $(echo "$SKYPILOT_SETUP_NODE_IPS" | wc -l) ${CUDA_VISIBLE_DEVICES-unset}"
run: python3 meet.py
"#;
const MEET_PY: &str = r#"
import os, socket, time
rank, addresses = int(os.environ["SKYPILOT_NODE_RANK"]), os.environ["SKYPILOT_NODE_IPS"].split("\n")
port = int(os.environ["PORT"])
server = socket.create_server((addresses[rank], port))
server.settimeout(60)
for address in addresses:
    for _ in range(600):
        try:
            socket.create_connection((address, port)).sendall(str(rank).encode())
            break
        except OSError:
            time.sleep(0.1)
print("heard", *sorted(server.accept()[0].recv(9).decode() for _ in addresses), end="")
"#;

fn sorted(log: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort_unstable();
    lines
}

fn ranks_meet(user: &User, flags: &str) {
    user.write("task.yaml", MEET);
    user.write("meet.py", MEET_PY);
    let log = user.ok(&format!(
        "launch -y -c a {flags} --env PORT={} task.yaml",
        spare_port()
    ));
    let expected: Vec<String> = (0..3)
        .flat_map(|rank| {
            [
                format!("(rank {rank}) heard 0 1 2"),
                format!("(rank {rank}) setup {rank}/3 3 unset"),
            ]
        })
        .collect();
    assert_eq!(sorted(&log), expected);
}

#[test]
fn three_ranks_reach_each_other_on_this_machine() {
    ranks_meet(&User::new(), "--infra local");
}

#[test]
fn three_ranks_reach_each_other_on_a_cloud_and_a_lost_node_fails_the_job() {
    let Some(sim) = Sim::<Lambda>::start(Clock::real(), Machines::Firewalled) else {
        return;
    };
    sim.within(|| {
        let user = User::of(&sim);
        ranks_meet(&user, "--gpus A10");
        user.write(
            "hop.yaml",
            "num_nodes: 3\nrun: for address in $SKYPILOT_NODE_IPS; do ssh $address echo hop; done | wc -l",
        );
        assert_eq!(sorted(&user.ok("exec a hop.yaml")), ["(rank 0) 3", "(rank 1) 3", "(rank 2) 3"]);
        user.ok("ssh a-worker2 touch only-here");
        user.run("ssh a ls only-here").exits(2);

        user.ok("exec a -d --num-nodes 3 'echo going; sleep 600'");
        await_log(&user, 3, "(rank 2) going");
        let last = sim.ours().into_iter().rfind(|holding| holding.is_machine).unwrap();
        sim.cloud().console_delete(&last.id);
        await_status(&user, 3, "FAILED");
        user.run("ssh a pgrep -x sleep").exits(1);
        eventually("the refresh notices", || (user.statuses("-r") == ["a INIT"]).then_some(()));
        user.run("exec a true").exits(1).says("launch it anew");
        user.ok("down -y a");
    });
    assert_eq!(sim.ours(), []);
}

#[test]
fn a_failing_rank_ends_the_rest() {
    let user = with_local_cluster("--num-nodes 3");
    user.run("exec a --num-nodes 3 'sleep 601 & case $SKYPILOT_NODE_RANK in 1) sleep 1; exit 4;; 2) wait;; esac'")
        .exits(100)
        .says("code 4 on rank 1");
    assert!(
        user.processes()
            .iter()
            .all(|process| !process.contains("sleep 601"))
    );
    assert_eq!(user.ok("exec a 'echo $SKYPILOT_NUM_NODES'"), "1\n");
    let redrawn = user.ok(r#"exec a --num-nodes 2 'printf "\r1%%\r2%%\ndone\r\n"'"#);
    assert_eq!(
        redrawn
            .split('\n')
            .filter(|line| line.starts_with("(rank 1) "))
            .collect::<Vec<_>>(),
        ["(rank 1) 1%", "(rank 1) 2%", "(rank 1) done\r"]
    );
}
