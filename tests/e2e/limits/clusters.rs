//! `max_duration` and `max_cost`, and the notices of a cluster.

use std::io::{BufRead, BufReader};

use aloft_sim::clouds::aws::Aws;
use aloft_sim::clouds::runpod::RunPod;
use aloft_sim::{Clock, Cloud, Fault, Machines, Request, Sim, Times, clouds};

use super::{
    AWAIT_NOTICES, SAVING_JOB, await_file, await_no_bill, await_notice, listen, newest_home,
};
use crate::clouds::journeys::on_firewalled;
use crate::harness::{Run, User, on_ssh};
use crate::managed::{machines, poll};

/// Half of them by time, and half by dollars.
#[test]
fn on_every_cloud_a_limit_ends_a_busy_cluster_with_the_client_gone() {
    let reachable = |cloud: &clouds::Simulated| cloud.reachable_with != Machines::None;
    let clouds = clouds::all().into_iter().filter(reachable);
    std::thread::scope(|scope| {
        for (position, cloud) in clouds.enumerate() {
            let Some(sim) = (cloud.start)(Clock::real(), cloud.reachable_with) else {
                continue;
            };
            let limit = ["max_duration", "max_cost"][position % 2];
            let user = sim.within(|| launch_with_a_near_limit(&sim, limit));
            scope.spawn(move || sim.within(|| await_its_end(&sim, &user, limit)));
        }
    });
}

fn launch_with_a_near_limit(sim: &Sim, limit: &str) -> User {
    let user = User::of(sim);
    listen(&user, sim);
    let resources = sim.cloud().sample_resources();
    user.write(
        "task.yaml",
        format!("resources: {resources}\nrun: sleep 600"),
    );
    let flag = match limit {
        "max_duration" => "--max-duration 5s",
        _ => "--max-cost 0.0003",
    };
    // On a slow computer the limit may come before the job, and then the launch fails.
    let launch = user.run(&format!("launch -y -d -c a --send-key {flag} task.yaml"));
    launch.says(&format!(", at its {limit} of "));
    user.end_processes();
    user
}

fn await_its_end(sim: &Sim, user: &User, limit: &str) {
    await_no_bill(sim);
    let notices = sim.notices();
    let notice = notices.iter().find(|it| it["event"] == "limit_reached");
    let text = notice.unwrap()["text"].as_str().unwrap();
    let expected = match sim.ours().iter().any(|held| held.is_machine) {
        true => "a is stopping",
        false => "a is being removed",
    };
    let expected = format!("{expected}: it has reached its {limit} of ");
    assert!(text.starts_with(&expected), "{}: {text}", sim.name());
    user.ok("down -y -a");
    assert_eq!(sim.ours(), []);
}

#[test]
fn the_job_saves_the_hook_runs_the_reason_is_kept_and_a_start_counts_anew() {
    on_firewalled::<Aws>(|sim, user| {
        listen(user, sim);
        let hook = format!("echo $SKYPILOT_HOOK_EVENT; ls ~/saved; {AWAIT_NOTICES}");
        let hook = format!("config: {{hooks: [{{run: '{hook}'}}]}}");
        let task = format!("resources: {{infra: aws, cpus: 2}}\n{hook}\nrun: {SAVING_JOB}");
        user.write("task.yaml", task);
        for mode in ["--dryrun", "-y -d"] {
            user.run(&format!(
                "launch {mode} -c a --max-duration 4h --max-cost 50 task.yaml"
            ))
            .exits(0)
            .says("a stops in 4h, at its max_duration of 4h.");
        }
        await_file(newest_home(sim).join("started"));
        let limits = &user.json("status")[0]["limits"];
        assert_eq!(limits["max_duration"], 14400);
        assert_eq!(limits["ends_by"], "max_duration");
        // Neither switches the other off.
        user.ok("autostop -y a -i 30");
        user.ok("autostop -y a --cancel");
        let shown = user.ok("limit a --max-duration off --max-cost 0.096");
        assert!(shown.contains(", at its max_cost of $0.10."), "{shown}");

        user.run("limit a --max-duration 1s").exits(0);
        user.end_processes();
        await_no_bill(sim);
        let reason = "it has reached its max_duration of 1s";
        let text = await_notice(sim, "job_ended", "a", "CANCELLED");
        assert_eq!(
            text,
            format!("Job 1 on a has ended as CANCELLED: {reason}.")
        );
        assert_eq!(user.statuses("-r"), ["a STOPPED"]);

        user.ok("launch -y -c a --max-duration 2h true");
        assert!(user.ok("status").contains("at its max_cost of $0.10."));
        let job = user
            .run("logs a 1")
            .exits(103)
            .says(reason)
            .says("Cost: under a cent.");
        assert_eq!(job.stdout, "");
        assert!(user.json("queue a")[1]["cost"].as_f64().unwrap() > 0.0);
        let hooks = user.ok("logs --hook stop a");
        assert!(
            hooks.contains("stop\n") && hooks.contains("/saved\n"),
            "{hooks}"
        );
        user.ok("stop -y a");
        user.run("start -y a").exits(0).says("a: stops in ");

        user.ok("stop -y a");
        let id = machines(sim).remove(0);
        sim.cloud().world_mut().start(&id);
        poll("it has its limits again", || {
            let limits = &user.json("status -r")[0]["limits"];
            (limits["is_enforced"] == true).then_some(())
        });
        user.ok("down -y a");
    });
}

#[test]
fn with_down_all_nodes_go_and_a_webhook_that_never_answers_holds_nothing_up() {
    on_firewalled::<Aws>(|sim, user| {
        let url = sim.webhook_url();
        user.configure(&format!("notify: {{url: '{url}?silent'}}"));
        user.run("launch -y -c a --infra aws --num-nodes 2 -i 60 --down --max-cost 9 true")
            .exits(0)
            .says("a is removed in ");
        await_notice(sim, "job_ended", "a", "SUCCEEDED");
        user.ok("exec a -d sleep 600");
        user.ok("limit a --max-cost 0");
        user.end_processes();
        await_no_bill(sim);
        assert_eq!(user.statuses("-r"), [""; 0]);
    });
}

#[test]
fn the_user_hears_that_room_was_found_and_that_autostop_fails() {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    listen(&user, &sim);
    sim.cloud().set_capacity(None, false);
    let words = ["there was no room for", "--retry-for"];
    user.fails(
        "launch -y -c a --gpus L4 --retry-for 1s true",
        "unavailable",
        &words,
    );
    assert_eq!(user.statuses(""), [""; 0]);

    let mut launch = user.spawn("launch -y -d -c a --gpus L4 --retry-for 1h --down true");
    let is_ending = |request: &Request| {
        let has_pod_key = request
            .bearer()
            .is_some_and(|key| key.starts_with("rpa_POD"));
        has_pod_key && request.method != "GET"
    };
    sim.fail_matching(Times::Always, is_ending, Fault::Reply(403, "no".into()));
    let mut steps = BufReader::new(launch.stderr.as_mut().unwrap()).lines();
    assert!(steps.any(|step| step.unwrap().contains("trying again in")));
    sim.cloud().set_capacity(None, true);
    Run::of(launch).exits(0);
    let text = await_notice(&sim, "capacity_found", "a", "UP");
    assert!(text.starts_with("a has found room on runpod/"), "{text}");
    await_notice(&sim, "job_ended", "a", "SUCCEEDED");
    let text = await_notice(&sim, "autostop_failed", "a", "UP");
    assert!(
        text.contains("still bills: the cloud answered 403"),
        "{text}"
    );
    user.ok("down -y a");
}
