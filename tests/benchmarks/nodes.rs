//! Work on a node that is a real sshd, beside plain ssh and rsync to the same node.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Instant;

use aloft_agent::processes;
use aloft_sim::clouds::aws::Aws;
use aloft_sim::clouds::fluidstack::FluidStack;
use aloft_sim::clouds::runpod::RunPod;
use aloft_sim::{Clock, Cloud, Machines, Sim};

use crate::measure::{Report, median, megabytes, milliseconds, peak_megabytes};
use crate::user::{Run, User, on_ssh};

const RUNS: usize = 11;

pub fn run(report: &mut Report) {
    let Some(sim) = on_ssh::<RunPod>() else {
        return;
    };
    let user = User::of(&sim);
    let first_line = median(RUNS, || {
        user.ok("down -y --all");
        time_to_first_line(&user, "--gpus L4")
    });
    // rsync gets the connection that aloft keeps open.
    let config = user.shell("ls $ALOFT_HOME/clusters/*/own_ssh_config");
    let ssh = format!("-F {}", config.trim());
    let bare = (
        "`ssh host true`",
        milliseconds(
            RUNS,
            &mut user.program("ssh", &format!("{ssh} -o ControlPath=none a true")),
        ),
    );
    report.within(
        "From a new machine running to the first line of `run`",
        first_line,
        bare,
        1.5,
    );
    report.within(
        "`exec true` on a warm cluster",
        milliseconds(RUNS, &mut user.command("exec a true")),
        bare,
        1.0,
    );

    for number in 0..50_000 {
        user.write(
            format!("tree/{}/{number}.py", number % 500),
            number.to_string(),
        );
    }
    let [ours, rsync] = [
        user.command("exec a --workdir tree true"),
        user.program("rsync", &format!("-a -e 'ssh {ssh}' tree/ a:copy")),
    ]
    .map(|mut command| {
        milliseconds(1, &mut command);
        milliseconds(RUNS, &mut command)
    });
    report.within(
        "`exec` with 50,000 unchanged files",
        ours,
        ("`rsync -a` on the same connection", rsync),
        1.0,
    );

    let [small, large] = [10_000_000, 1_000_000_000].map(|bytes| {
        megabytes(
            &user,
            &format!("exec a 'yes a line of a long log | head -c {bytes}'"),
        )
    });
    report.add(
        "Peak memory following a 1 GB log",
        format!("{large:.0} MB; a 10 MB log {small:.0} MB"),
        "at most 1.2 times",
        large <= small * 1.2,
    );

    user.ok("autostop -y a -i 60");
    std::thread::sleep(std::time::Duration::from_secs(3));
    let idle = idle_agent_megabytes(user.ok("ssh a pwd").trim());
    report.add(
        "The idle agent, with autostop set",
        format!("{idle:.1} MB"),
        "under 10",
        idle > 0.0 && idle < 10.0,
    );
}

pub fn hundred(report: &mut Report) {
    for has_default_key_exchange in [true, false] {
        hundred_with(report, has_default_key_exchange);
    }
}

fn hundred_with(report: &mut Report, has_default_key_exchange: bool) {
    const NODES: usize = 100;
    let Some(sim) = on_ssh::<FluidStack>() else {
        return;
    };
    sim.cloud().world_mut().has_default_key_exchange = has_default_key_exchange;
    let exchange = match has_default_key_exchange {
        true => "OpenSSH's default key exchange",
        false => "curve25519",
    };
    let user = User::of(&sim);
    let resources = format!("--infra fluidstack --gpus RTXA6000 --num-nodes {NODES}");
    let first_line = median(3, || {
        user.ok("down -y --all");
        time_to_first_line(&user, &resources)
    });
    let logins = format!(
        "for node in a a-worker{{1..{}}}; do \
           ssh -F $ALOFT_HOME/clusters/*/own_ssh_config -o ControlPath=none $node true & ids+=($!); \
         done; for id in ${{ids[@]}}; do wait $id || exit; done",
        NODES - 1
    );
    let logins = milliseconds(3, user.program("bash", "-c").arg(logins));
    report.within(
        &format!("From 100 new machines running to the first line of `run`, with {exchange}"),
        first_line,
        ("logging in to all at once", logins),
        2.0,
    );
    user.ok("down -y a");
}

/// A real cloud takes from a few seconds to a minute to end a machine. With no delay at all, what is
/// left is this computer's work, and the simulation's.
pub fn down(report: &mut Report) {
    for (removal_ms, target) in [(2000, Some(2.0)), (0, None)] {
        let Some(sim) = Sim::<Aws>::start(Clock::real(), Machines::Firewalled) else {
            return;
        };
        sim.cloud().world_mut().delays.terminate_ms = removal_ms;
        let [one, twenty] = sim.within(|| {
            let user = User::of(&sim);
            // The plugin's own.
            user.configure("providers: {aws: {poll_ms: 3000}}");
            [1, 20].map(|clusters| median(3, || time_to_remove(&user, clusters)))
        });
        assert_eq!(sim.ours(), []);
        let what = format!("`down` of 20 clusters, whose machines take {removal_ms} ms to end");
        match target {
            Some(times) => report.within(&what, twenty, ("of one", one), times),
            None => report.add(
                &what,
                format!("{twenty:.0} ms; of one {one:.0} ms"),
                "none",
                true,
            ),
        }
    }
}

fn time_to_remove(user: &User, clusters: usize) -> f64 {
    let launch = |at| user.spawn(&format!("launch -y -c c{at} --cpus 2 true"));
    for launch in Vec::from_iter((0..clusters).map(launch)) {
        Run::of(launch).exits(0);
    }
    milliseconds(1, &mut user.command("down -y --all"))
}

/// From the step that follows the cloud's word that the machine runs. It covers the upload of the agent.
fn time_to_first_line(user: &User, resources: &str) -> f64 {
    let mut launch = user.spawn(&format!("launch -y -c a {resources} echo first"));
    let mut steps = BufReader::new(launch.stderr.take().unwrap()).lines();
    steps
        .find(|line| line.as_ref().unwrap() == "Connecting")
        .unwrap()
        .unwrap();
    let started = Instant::now();
    let mut output = BufReader::new(launch.stdout.take().unwrap()).lines();
    assert!(output.next().unwrap().unwrap().ends_with("first"));
    let elapsed = started.elapsed();
    assert!(launch.wait().unwrap().success());
    elapsed.as_secs_f64() * 1000.0
}

fn idle_agent_megabytes(node_home: &str) -> f64 {
    let is_agent = |id: &i32| {
        fs::read_link(format!("/proc/{id}/exe")).is_ok_and(|program| program.starts_with(node_home))
    };
    processes::living()
        .iter()
        .map(|process| process.id)
        .filter(is_agent)
        .map(peak_megabytes)
        .sum()
}
