//! SkyPilot's `ssh up` and `ssh down`. A pool needs neither, so they only report.

use std::ffi::OsStr;

use aloft::engine::{Error, Result};
use aloft_views::{Amount, PoolHost};
use clap::Parser;
use clap::error::ErrorKind;

use crate::table::table;
use crate::{Code, Context};

/// Inspect the hosts of your SSH pools. It changes nothing on them
#[derive(Parser)]
#[command(
    name = "aloft ssh up",
    bin_name = "aloft ssh up",
    no_binary_name = true
)]
struct Args {
    /// One pool, as POOL or ssh/POOL
    #[arg(long, value_name = "POOL")]
    infra: Option<String>,
    #[arg(short, long, hide = true)]
    file: Option<String>,
    #[arg(long = "async", hide = true)]
    _is_async: bool,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", value_parser = ["table", "json"])]
    output: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Up,
    Down,
}

impl Verb {
    pub fn of(word: &str) -> Option<Self> {
        match word {
            "up" => Some(Self::Up),
            "down" => Some(Self::Down),
            _ => None,
        }
    }

    /// None unless `flag` asks for it.
    pub fn help(flag: &OsStr) -> Option<clap::Error> {
        let error = Args::try_parse_from([flag]).err()?;
        (error.kind() == ErrorKind::DisplayHelp).then_some(error)
    }

    /// `words` are those that follow it.
    pub async fn run(self, context: &Context, words: &[String]) -> Result<Code> {
        let args = Args::parse_from(words);
        if let Some(file) = args.file {
            return Err(Error::unsupported(
                "aloft has no server to send a file of pools to",
                format!("copy {file} to ~/.sky/ssh_node_pools.yaml"),
            ));
        }
        let infra = args.infra.as_deref();
        let pool = infra.map(|infra| infra.strip_prefix("ssh/").unwrap_or(infra));
        let reports = context.open()?.engine.inspect_pools(pool).await?;
        let hosts: Vec<_> = reports.into_iter().map(PoolHost::from).collect();
        if args.output.as_deref() == Some("json") {
            context.terminal.rest();
            crate::output::json(&hosts);
        } else {
            context.report(&hosts, || render(&hosts));
        }
        if self == Self::Down {
            context.terminal.say(
                "aloft installs nothing on a pool, so there is nothing to undo; `aloft down` \
                 removes a cluster",
            );
            return Ok(0);
        }
        Ok(Code::from(hosts.iter().any(|host| host.problem.is_some())))
    }
}

fn render(hosts: &[PoolHost]) -> String {
    let header = [
        "POOL",
        "HOST",
        "FREE VCPUS",
        "FREE GB",
        "FREE GPUS",
        "IMAGES",
        "STATUS",
    ];
    table(header, hosts.iter().map(row))
}

fn row(host: &PoolHost) -> [String; 7] {
    let share = |amount: &Amount| format!("{} of {}", amount.free.floor(), amount.total.floor());
    let gpus = host.gpus.iter();
    let gpus = gpus.map(|gpus| format!("{} {}", share(&gpus.count), gpus.name));
    let facts = [
        share(&host.vcpus),
        share(&host.memory_gib),
        gpus.collect::<Vec<_>>().join(", "),
        host.containers.clone().unwrap_or_default(),
    ];
    let is_shown = |fact: &String| host.problem.is_none() && !fact.is_empty();
    let [vcpus, memory, gpus, images] = facts.map(|fact| Some(fact).filter(is_shown));
    let cell = |fact: Option<String>| fact.unwrap_or_else(|| "-".into());
    [
        host.pool.clone(),
        host.host.clone(),
        cell(vcpus),
        cell(memory),
        cell(gpus),
        cell(images),
        host.problem.clone().unwrap_or_else(|| "ready".into()),
    ]
}
