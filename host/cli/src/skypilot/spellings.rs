//! SkyPilot's other ways to say what aloft does.

use std::ffi::OsString;

use aloft::engine::HookEvent;
use clap::{Arg, ArgAction, Command};

use super::Named;

/// There is no server to leave a request with, so a command that has no `-d` runs to its end.
const IDLE_EVERYWHERE: [&str; 2] = ["async", "no-async"];

/// Each is a command, and a flag that changes nothing there.
const IDLE: [(&str, &str); 7] = [
    ("jobs launch", "no-job-group"),
    // It always has one line for all jobs and services, since they bill.
    ("status", "show-managed-jobs"),
    ("status", "no-show-managed-jobs"),
    ("status", "show-services"),
    ("status", "no-show-services"),
    ("status", "show-pools"),
    ("status", "no-show-pools"),
];

/// Has the named command accept the flags that change nothing.
pub(super) fn with_idle_flags(tree: Command, named: &Named) -> Command {
    let Some(command) = named.command.as_ref().filter(|it| !it.has_subcommands()) else {
        return tree;
    };
    let own = IDLE.iter().filter(|(owner, _)| *owner == named.path);
    let flags = own.map(|(_, flag)| *flag).chain(IDLE_EVERYWHERE);
    // They are global, since the commands below the first word do not exist yet.
    let idle = |flag| {
        let switch = Arg::new(flag).long(flag).action(ArgAction::SetTrue);
        switch.hide(true).global(true)
    };
    let missing = flags.filter(|flag| !has_flag(command, flag)).map(idle);
    tree.mut_subcommand(named.first_word(), |command| command.args(missing))
}

fn has_flag(command: &Command, long: &str) -> bool {
    command.get_arguments().any(|flag| {
        let aliases = flag.get_all_aliases().unwrap_or_default();
        flag.get_long() == Some(long) || aliases.contains(&long)
    })
}

/// Rewrites what clap would read in another way than SkyPilot does.
pub(super) fn respell(words: &mut Vec<OsString>, named: &Named) {
    let (command, rest) = words.split_at_mut(named.end);
    match named.path.as_str() {
        "" => {
            if let [_, flag] = rest
                && *flag == "-v"
            {
                *flag = "--version".into();
            }
        }
        // It would be taken for `-n o-d`.
        "launch" => {
            let flags = rest.iter_mut().take_while(|word| **word != "--");
            for flag in flags.filter(|word| **word == "-no-d") {
                *flag = "--no-async".into();
            }
        }
        // With no state after it, `-s` is `--skip-finished`.
        "jobs queue" => {
            for next in 1..rest.len() {
                if rest[next - 1] == "-s" && !rest[next].to_string_lossy().starts_with('-') {
                    rest[next - 1] = "--status".into();
                }
            }
        }
        // The word after `--hook` is its event, unless it is the cluster.
        "logs" => {
            let at = rest.iter().position(|word| word == "--hook");
            let event =
                at.and_then(|at| Some((at, HookEvent::named(rest.get(at + 1)?.to_str()?)?)));
            if let Some((at, event)) = event {
                rest[at] = format!("--hook={}", event.name()).into();
                words.remove(named.end + at + 1);
            }
        }
        "jobs launch" if command.iter().skip(1).any(|word| word == "spot") => {
            words.insert(named.end, "--use-spot".into());
        }
        _ => {}
    }
}
