//! `state push`.

use aloft_sim::clouds::runpod::RunPod;
use serde_json::json;

use super::{Pair, each};
use crate::harness::User;
use crate::managed::await_job;
use crate::volumes;

const ALONE: &str = "--config state.url=off";

#[test]
fn all_that_one_had_alone_moves_whole_and_once_and_keeps_its_marks() {
    let Some(pair) = Pair::<RunPod>::new() else {
        return;
    };
    let Pair { ann, bob, sim, .. } = &pair;
    let alone = |command: &str| ann.ok(&format!("{ALONE} {command}"));
    alone("launch -y -c gone --down --gpus L4 true");
    alone("launch -y -c lost --gpus L4 true");
    alone("launch -y -c dev --gpus L4 echo before");
    alone("jobs launch -y -d --gpus L4 sleep 600");
    ann.write("volume.yaml", volumes::sample("runpod").unwrap());
    alone("volumes apply -y volume.yaml");
    let records = rusqlite::Connection::open(ann.aloft_home().join("state.db")).unwrap();
    records
        .execute("DELETE FROM clusters WHERE name = 'lost'", [])
        .unwrap();
    assert!(
        ann.ok("status")
            .contains("dev, aloft-jobs-controller, data: on record only on this computer")
    );

    ann.fails("down -y dev", "invalid", &["aloft state push"]);
    ann.fails(
        "jobs launch -y --gpus L4 true",
        "invalid",
        &["aloft state push"],
    );
    let copy = super::member(User::of(sim), "ann", &pair.database);
    std::fs::copy(
        ann.aloft_home().join("state.db"),
        copy.aloft_home().join("state.db"),
    )
    .unwrap();
    copy.fails("state push", "invalid", &["came with a copy"]);

    bob.ok("launch -y -c dev --gpus L4 true");
    ann.fails("state push", "local", &["the team has its own dev"]);
    bob.ok("down -y dev");
    let pushed = ann.json("state push");
    assert_eq!(
        (&pushed["clusters"], &pushed["volumes"]),
        (&json!(["dev", "aloft-jobs-controller"]), &json!(["data"]))
    );
    assert_eq!(
        ann.ok("state push"),
        "This computer has no records to move.\n"
    );
    assert_eq!(copy.json("state push")["clusters"], json!([]));
    assert_eq!(ann.statuses(ALONE), [""; 0]);
    alone("gc -y");

    assert_eq!(
        bob.statuses("-r -u"),
        ["dev UP", "aloft-jobs-controller UP"]
    );
    assert_eq!(bob.ok("logs dev 1"), "before\n");
    assert_eq!(await_job(ann, 1, "RUNNING")["user"], "ann");
    let costs = each(bob, "cost-report", "name")
        .into_iter()
        .zip(each(bob, "cost-report", "user"));
    let others = Vec::from_iter(
        costs
            .filter(|(_, user)| user != "ann")
            .map(|(name, _)| name),
    );
    assert_eq!(others, ["dev"]);
    assert!(each(bob, "cost-report", "name").contains(&"gone".into()));
    // What was left over under her old mark is the team's to remove.
    let leftover = &bob.json("gc -y")[0];
    assert_eq!(
        (&leftover["owner"], &leftover["removed"]),
        (&pushed["owner"], &json!(true))
    );

    bob.ok("down -y dev aloft-jobs-controller");
    bob.ok("volumes delete -y data");
    assert_eq!(sim.ours(), []);
}
