//! What the pages say when things have gone wrong.

use std::fs;

use aloft_sim::clouds::runpod::RunPod;
use aloft_sim::{Cloud, Fault, Request, Times};
use serde_json::Value;

use super::{await_page, fetch};
use crate::billing::autostop::has_pod_key;
use crate::harness::{Dashboard, User, on_ssh};
use crate::limits::idle_gpus::NVIDIA_SMI;
use crate::managed::{await_job, machines, poll};

#[test]
fn a_timeline_gives_the_reason_for_a_failover_and_for_a_recovery() {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    user.ok("jobs launch -y -d --controller local --infra runpod --gpus L4 sleep 600");
    await_job(&user, 1, "RUNNING");
    let lost = machines(&sim).remove(0);
    sim.cloud().world_mut().terminate(&lost);
    sim.cloud().set_capacity(Some("EU-RO-1"), false);
    user.ok("launch -y -c a --infra runpod --gpus L4");

    let dashboard = Dashboard::of(&user);
    for (page, reason) in [("clusters/a", "capacity"), ("jobs/1", "gone")] {
        poll(reason, || {
            let (_, page) = fetch(&user, "", &dashboard.at(page));
            let mut setbacks = page
                .split("</li>")
                .filter_map(|step| step.split_once(r#"class="setback""#));
            setbacks
                .any(|(_, step)| step.contains(reason))
                .then_some(())
        });
    }
}

#[test]
fn an_owed_removal_and_a_leftover_come_first_and_are_left_alone() {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    for name in ["forgotten", "owed"] {
        user.ok(&format!("launch -y -c {name} --infra runpod --gpus L4"));
    }
    let database = rusqlite::Connection::open(user.aloft_home().join("state.db")).unwrap();
    assert_eq!(
        database.execute("DELETE FROM clusters WHERE name = 'forgotten'", ()),
        Ok(1)
    );
    let refusal = Fault::Reply(403, r#"{"error": "<b>forbidden</b>"}"#.into());
    sim.fail_matching(Times::Always, |request| request.method == "DELETE", refusal);
    user.run("down -y owed").exits(1);
    sim.clear_faults();

    let dashboard = Dashboard::of(&user);
    await_page(&user, &dashboard.url, "1 thing left over");
    let page = await_page(&user, &dashboard.url, "The removal of owed is not finished");
    assert!(page.find("Needs attention") < page.find("Spending now") && !page.contains("<b>"));
    assert_eq!(machines(&sim).len(), 2);
}

#[test]
fn the_log_of_an_old_job_and_that_of_one_task_can_be_reached() {
    let user = User::new();
    user.ok("launch -y -c a --infra local 'echo $((6 * 7)) at first'");
    for _ in 0..10 {
        user.ok("exec a true");
    }
    let task = |sum| format!("resources: {{infra: local}}\nrun: echo $(({sum})) apples\n");
    user.write(
        "pipeline.yaml",
        format!("name: p\n---\n{}---\n{}", task("1 + 1"), task("2 + 2")),
    );
    user.ok("jobs launch -y pipeline.yaml");

    let dashboard = Dashboard::of(&user);
    let newest = await_page(&user, &dashboard.at("clusters/a"), "Log of job 11");
    assert!(newest.contains(r#"clusters/a?of=1">Older jobs"#));
    await_page(&user, &dashboard.at("clusters/a?of=1"), "42 at first");
    assert!(await_page(&user, &dashboard.at("jobs/1"), "4 apples").contains("jobs/1?of=0#log"));
    assert!(!await_page(&user, &dashboard.at("jobs/1?of=0"), "2 apples").contains("4 apples"));
}

#[test]
fn a_cloud_that_refuses_the_key_is_no_all_clear() {
    let sim = aloft_sim::Sim::<RunPod>::bare();
    let user = User::of(&sim);
    sim.fail_matching(Times::Always, |_| true, Fault::Reply(401, "{}".into()));
    let dashboard = Dashboard::of(&user);
    await_page(
        &user,
        &dashboard.url,
        "A cloud could not be searched for leftovers",
    );
}

#[test]
fn an_autostop_that_fails_needs_attention_and_one_that_waits_for_a_job_does_not() {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    let is_ending = |request: &Request| has_pod_key(request) && request.method != "GET";
    sim.fail_matching(Times::Always, is_ending, Fault::Reply(302, String::new()));
    user.ok("launch -y -d -c busy --gpus L4 -i 30 --down sleep 600");
    user.ok("launch -y -d -c stuck --gpus L4 --down true");
    poll("both are on record", || {
        let said = user.ok("status -r");
        (said.contains("cannot end") && said.contains("waits for job")).then_some(())
    });

    let dashboard = Dashboard::of(&user);
    let page = await_page(&user, &dashboard.url, "stuck may not end itself");
    assert!(page.contains("302, a redirect") && !page.contains("busy may not end itself"));
}

#[test]
fn a_managed_job_whose_gpus_have_long_been_idle_needs_attention() {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    let files = [(".nvidia-smi", NVIDIA_SMI), ("use", "0\n")];
    sim.cloud().world_mut().image_files =
        Vec::from(files.map(|(name, text)| (name.into(), text.into())));
    user.ok("jobs launch -y -d --controller local --gpus L4 sleep 600");
    await_job(&user, 1, "RUNNING");
    let ids = machines(&sim);
    let home = sim.cloud().world().home_of(&ids[0]);
    let node = fs::read_dir(home.join(".aloft/nodes")).unwrap().next();
    let node = node.unwrap().unwrap().path();
    let mut sample: Value = poll("a sample", || {
        let samples = fs::read_to_string(node.join("samples-0.new")).ok()?;
        serde_json::from_str(samples.lines().next()?).ok()
    });
    sample["at"] = (sample["at"].as_i64().unwrap() - 3_600_000).into();
    fs::write(node.join("samples-0.old"), format!("{sample}\n")).unwrap();

    let dashboard = Dashboard::of(&user);
    let page = await_page(&user, &dashboard.url, "The GPUs of job 1 are idle");
    assert!(page.contains("not used them for 1 hour"), "{page}");
    user.ok("jobs cancel -y 1");
    await_job(&user, 1, "CANCELLED");
}
