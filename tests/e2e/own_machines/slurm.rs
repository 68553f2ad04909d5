//! Allocations of a real Slurm.

use aloft_sim::OwnMachines;

use super::{SLURM_CONFIG, await_gone, note, on_slurm, sorted_lines, write_in_home};
use crate::harness::User;
use crate::managed::{await_job, poll};

const TWO_NODES: &str = r#"
num_nodes: 2
resources: {infra: slurm, accelerators: H100:2}
config: {slurm: {sbatch_options: {comment: it's $mine}}}
workdir: work
setup: setsid sleep 603 >/dev/null 2>&1 </dev/null &
run: echo $(hostname) $CUDA_VISIBLE_DEVICES $(sha256sum < large | head -c 8) $SKYPILOT_NODE_IPS $SLURM_NTASKS
"#;

/// Starts a job of alice's own, and returns its id once it runs.
fn other_job(machines: &OwnMachines, options: &str) -> String {
    let submit =
        format!("sbatch --parsable --uid alice -D / -o /dev/null {options} --wrap 'sleep 900'");
    let id = machines.on("login", &submit).trim().to_owned();
    let state = || machines.on("login", &format!("squeue -h -j {id} -o %T"));
    poll("it runs", || (state() == "RUNNING\n").then_some(()));
    id
}

fn await_empty_queue(machines: &OwnMachines) {
    poll("no job is left", || {
        machines.on("login", "squeue -ah").is_empty().then_some(())
    });
}

/// What the user's own ssh prints.
fn plain_ssh(user: &User, arguments: &str) -> String {
    user.shell(&format!(
        "/usr/bin/ssh -F \"$ALOFT_HOME/ssh_config\" {arguments}"
    ))
}

#[test]
fn two_nodes_see_only_their_own_gpus_and_every_command_reaches_them() {
    on_slurm(|machines, user| {
        let other = other_job(machines, "-N2 --gres=gpu:1");
        user.write("task.yaml", TWO_NODES);
        let digest = user.shell(
            "mkdir work; head -c 3000000 /dev/urandom | tee work/large | sha256sum | head -c 8",
        );
        assert_eq!(
            sorted_lines(&user.ok("launch -y -c a task.yaml")),
            ["n1", "n2"].map(|node| format!("{node} 1,2 {digest} 10.78.0.21 10.78.0.22"))
        );
        let asked = machines.on(
            "login",
            "squeue -h -o '%j %P %l %c %m %b %k' | grep aloft-a- | cut -d' ' -f2-",
        );
        assert_eq!(
            asked,
            "main 1:00:00 8 32G gres:gpu:nvidia_h100_80gb_hbm3:2 it's $mine\n"
        );
        assert_eq!(
            user.ok("exec a --gpus H100:1 'echo $CUDA_VISIBLE_DEVICES'"),
            "1\n"
        );

        // No step of this command is left, and its job goes on.
        user.ok("exec a -d 'echo going; sleep 604'");
        poll("it runs", || {
            user.run("logs a --no-follow")
                .stdout
                .contains("going")
                .then_some(())
        });
        user.ok("cancel -y a");
        machines.on("n1", "! pgrep -f '^sleep 604'");
        let interrupted = user.run("exec a 'kill -INT $$; sleep 5'");
        assert_ne!(interrupted.code, 0);

        assert_eq!(
            user.ok("ssh a-worker1 -- 'hostname; echo $CUDA_VISIBLE_DEVICES'"),
            "n2\n1,2\n"
        );
        assert_eq!(
            user.run("ssh a -- 'echo no >&2; exit 7'").exits(7).stderr,
            "no\n"
        );
        assert_eq!(
            plain_ssh(user, "a cat sky_workdir/large | sha256sum | head -c 8"),
            digest
        );
        let terminal = plain_ssh(
            user,
            "-tt a-worker1 'test -t 0 && echo $(hostname) $CUDA_VISIBLE_DEVICES' </dev/null",
        );
        assert_eq!(terminal, "n2 1,2\r\n");

        user.ok("down -y a");
        assert_eq!(
            machines.on("login", "squeue -h -o %i"),
            format!("{other}\n")
        );
        machines.on("login", &format!("scancel {other}"));
    });
}

#[test]
fn the_queue_is_shown_and_left_in_time_and_an_endless_wait_is_refused() {
    on_slurm(|machines, user| {
        let other = other_job(machines, "-N2 --gres=gpu:4");
        user.run(
            "launch -y -c a --infra slurm --gpus H100 --config slurm.provision_timeout=3 true",
        )
        .exits(1)
        .says("in main (Resources)")
        .says("in brief")
        .says("did not get its turn");
        let brief = "launch -y -c a --infra slurm/uni/brief";
        for (flags, cause) in [
            (
                "--config slurm.sbatch_options.time=10",
                "would wait for ever",
            ),
            ("--num-nodes 2", "would wait for ever"),
            (
                "--config slurm.sbatch_options.constraint=gold",
                "Invalid feature",
            ),
            ("--image-id docker:ubuntu", "neither Pyxis nor Apptainer"),
        ] {
            user.run(&format!("{brief} {flags} true"))
                .exits(1)
                .says(cause);
        }
        user.fails("plan --infra slurm --gpus H100:5", "infeasible", &[]);
        assert!(user.statuses("").is_empty());
        assert_eq!(
            machines.on("login", "squeue -h -o %i"),
            format!("{other}\n")
        );
        machines.on("login", &format!("scancel {other}"));
    });
}

#[test]
fn a_managed_job_is_preempted_and_finishes() {
    on_slurm(|machines, user| {
        // The preemption may end `sleep` before its shell, which must not go on to the `rm`.
        let resumable = "[ -e /home/alice/checkpoint ] || { touch /home/alice/checkpoint; sleep 605; exit; }; rm /home/alice/checkpoint";
        user.ok(&format!(
            "jobs launch -y -d --infra slurm/uni/main --gpus H100:4 '{resumable}'"
        ));
        await_job(user, 1, "RUNNING");
        machines.on(
            "login",
            "until [ -e /home/alice/checkpoint ]; do sleep 0.1; done",
        );
        machines.on(
            "login",
            "sbatch -p urgent -N2 --gres=gpu:4 -D / -o /dev/null --wrap 'sleep 2'",
        );
        assert_eq!(await_job(user, 1, "SUCCEEDED")["recoveries"], 1);
        let steps = user.ok("jobs logs 1 --controller");
        assert!(
            steps.contains("it was preempted") && steps.contains("to another job"),
            "{steps}"
        );
    });
}

#[test]
fn a_failed_node_and_the_time_limit_are_named_and_autodown_ends_the_job() {
    on_slurm(|machines, user| {
        for (mishap, cause) in [
            (
                "scontrol update job=$(squeue -h -o %i) EndTime=now+1",
                "reached its time limit",
            ),
            (
                "scontrol update node=n2 state=down reason=test",
                "one of its nodes failed",
            ),
        ] {
            user.ok("launch -y -c a --infra slurm/uni/main --num-nodes 2 'echo work > ~/result'");
            machines.on("login", mishap);
            await_empty_queue(machines);
            let said = note(user);
            assert!(said.contains(cause), "{said}");
            user.fails("exec a true", "invalid", &[cause, "launch it anew"]);
            assert_eq!(
                machines.on("login", "cat /home/alice/.aloft-a-*/0/home/result"),
                "work\n"
            );
            user.ok("down -y a");
        }
        machines.on("login", "scontrol update node=n2 state=resume");
        user.ok("launch -y -c a --infra slurm/uni/main --num-nodes 2 --down -i 0 true");
        await_empty_queue(machines);
        await_gone(user);
    });
}

#[test]
fn gc_finds_an_allocation_with_no_record_and_one_second_factor_serves_every_command() {
    on_slurm(|machines, user| {
        let other = other_job(machines, "-J aloft-my-own-job");
        write_in_home(
            user,
            ".slurm/config",
            &format!("{SLURM_CONFIG}  Port 2222\n"),
        );
        let refusal = user.run("check slurm").exits(1).stdout;
        assert!(
            refusal.contains("Permission denied") && refusal.contains("on a terminal"),
            "{refusal}"
        );
        let asking = format!(
            "#!/bin/sh\necho asked >> HOME/prompts; echo {}\n",
            OwnMachines::PASSWORD
        );
        write_in_home(user, "askpass", &asking);
        let aloft = env!("CARGO_BIN_EXE_aloft");
        user.shell(&format!(
            "SSH_ASKPASS=~/askpass SSH_ASKPASS_REQUIRE=force {aloft} check slurm 2>~/errors"
        ));

        user.ok("launch -y -c a --infra slurm --num-nodes 2 true");
        assert_eq!(user.shell("cat ~/prompts"), "asked\n");
        user.shell("python3 -c \"import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute('delete from clusters')\" \"$ALOFT_HOME/state.db\"");
        assert!(user.statuses("").is_empty());
        assert_eq!(user.json("gc").as_array().unwrap().len(), 2);
        user.ok("gc -y");
        assert_eq!(
            machines.on("login", "squeue -h -o %i"),
            format!("{other}\n")
        );
        machines.on("login", &format!("scancel {other}"));
    });
}
