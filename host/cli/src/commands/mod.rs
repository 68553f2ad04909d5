//! A module for each command.

mod adopt;
mod api;
mod autostop;
mod cancel;
mod catalog;
mod check;
mod controller;
mod cost_report;
mod dashboard;
mod down;
mod exec;
mod gc;
mod generate;
mod gpus;
mod identity;
mod jobs;
mod launch;
mod limit;
mod logs;
mod plan;
mod plugin;
mod pools;
mod queue;
mod ray;
mod schema;
mod serve;
mod spend;
mod ssh;
mod ssh_config;
mod start;
mod state;
mod status;
mod stop;
mod storage;
mod top;
mod validate;
mod volumes;

use aloft::engine::Result;
use futures::future::LocalBoxFuture;

pub use self::pools::Verb;
use crate::{Code, Context};

// Only the command that is run has its flags built, which would otherwise be a fifth of a plan's time.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Buy machines, or reuse a cluster, and run a task
    #[command(after_help = "Example:\n  aloft launch -c train --gpus A100:8 task.yaml")]
    Launch(launch::Args),
    /// Run another job on a cluster, with no setup
    #[command(after_help = "Example:\n  aloft exec train --gpus A100:1 -- python eval.py --fast")]
    Exec(exec::Args),
    /// Show where a task would run, in order, and at what price
    #[command(after_help = "Example:\n  aloft plan task.yaml --clouds aws,lambda")]
    Plan(plan::Args),
    /// Check a task file, with no account or network
    #[command(after_help = "Example:\n  aloft validate task.yaml")]
    Validate(validate::Args),
    /// List the clusters, and what they cost
    #[command(after_help = "Example:\n  aloft status --refresh")]
    Status(status::Args),
    /// List the jobs on clusters
    #[command(after_help = "Example:\n  aloft queue train")]
    Queue(queue::Args),
    /// Show or follow a job's log
    #[command(after_help = "Example:\n  aloft logs train 2 --tail 50")]
    Logs(logs::Args),
    /// Watch how busy the GPUs, CPUs, memory and disks are
    #[command(after_help = "Example:\n  aloft top train")]
    Top(top::Args),
    /// See in a browser what runs, what it costs, and whether the GPUs are working
    #[command(
        alias = "ui",
        after_help = "Example:\n  aloft dashboard --port 8800 --no-open"
    )]
    Dashboard(dashboard::Args),
    /// End jobs, with all their processes
    #[command(after_help = "Example:\n  aloft cancel train 2 3")]
    Cancel(cancel::Args),
    #[command(flatten)]
    Eager(Eager),
    /// Make `ssh CLUSTER`, rsync and editors work
    #[command(after_help = "Example:\n  aloft ssh-config --install")]
    SshConfig(ssh_config::Args),
    /// Stop clusters, and keep their disks where the cloud can
    #[command(after_help = "Example:\n  aloft stop train")]
    Stop(stop::Args),
    /// Start stopped clusters where they are
    #[command(after_help = "Example:\n  aloft start train -i 30")]
    Start(start::Args),
    /// Have idle clusters stop or remove themselves
    #[command(after_help = "Example:\n  aloft autostop train -i 30 --down")]
    Autostop(autostop::Args),
    /// Show or change what ends a cluster: time, dollars or idle GPUs
    #[command(after_help = "Example:\n  aloft limit train --max-cost 80")]
    Limit(limit::Args),
    /// Remove clusters, and all that was made for them
    #[command(after_help = "Example:\n  aloft down 'train-*'")]
    Down(down::Args),
    /// Run jobs that a controller recovers from preemption
    #[command(
        alias = "spot",
        after_help = "Example:\n  aloft jobs launch --use-spot task.yaml"
    )]
    Jobs(jobs::Args),
    /// Run replicas of a server behind one endpoint
    #[command(after_help = "Example:\n  aloft serve up -n llama service.yaml")]
    Serve(serve::Args),
    #[command(hide = true, subcommand)]
    Controller(controller::Args),
    /// List and delete buckets
    #[command(after_help = "Example:\n  aloft storage ls")]
    Storage(storage::Args),
    /// Make, list and delete storage that outlives clusters
    #[command(alias = "volume", after_help = "Example:\n  aloft volumes ls")]
    Volumes(volumes::Args),
    /// Find what aloft made and has no record of
    #[command(after_help = "Example:\n  aloft gc -y")]
    Gc(gc::Args),
    /// Put the clusters of a lost state folder back on record
    #[command(after_help = "Example:\n  aloft adopt --owner 3f9a61c2")]
    Adopt(adopt::Args),
    /// Share the records with a team, or with another computer
    #[command(after_help = "Example:\n  aloft state push")]
    State(state::Args),
    /// Show all that bills now, and what this month has cost
    #[command(after_help = "Example:\n  aloft spend")]
    Spend,
    /// Estimate what clusters, jobs and services have cost
    #[command(after_help = "Example:\n  aloft cost-report --days 7")]
    CostReport(cost_report::Args),
    /// Show which clouds are usable, and how to enable the rest
    #[command(after_help = "Example:\n  aloft check runpod")]
    Check(check::Args),
    /// Make identities, so that nodes and controllers need no key of yours
    #[command(after_help = "Example:\n  aloft identity create aws")]
    Identity(identity::Args),
    /// Show which accelerators are sold, and at what price
    #[command(after_help = "Example:\n  aloft gpus list H100:8")]
    Gpus(gpus::Args),
    /// Manage the clouds' price lists
    #[command(after_help = "Example:\n  aloft catalog update")]
    Catalog(catalog::Args),
    /// Install, write and test plugins, which add clouds
    #[command(after_help = "Example:\n  aloft plugin install acme.wasm")]
    Plugin(plugin::Args),
    /// Work with Ray jobs
    #[command(after_help = "Example:\n  aloft ray manifest task.yaml")]
    Ray(ray::Args),
    /// Print a script that completes commands in a shell
    #[command(
        after_help = "Example:\n  aloft completions bash > ~/.local/share/bash-completion/completions/aloft"
    )]
    Completions(generate::Completions),
    /// Print the man page
    #[command(after_help = "Example:\n  aloft man | man -l -")]
    Man,
    /// Print a JSON Schema of the task file, or of a command's result
    #[command(
        after_help = "Example:\n  aloft schema > task.schema.json\n  aloft schema jobs queue"
    )]
    Schema(schema::Args),
    /// For scripts that look after SkyPilot's server
    #[command(hide = true, subcommand)]
    Api(api::Args),
    /// The older name of `gpus list`
    #[command(hide = true, after_help = "Example:\n  aloft show-gpus H100:8")]
    ShowGpus(gpus::List),
}

// Its own `-o` has to be there before the general one is handed down.
#[derive(clap::Subcommand)]
pub enum Eager {
    /// Open a shell on a node, or run a command there
    #[command(after_help = "Example:\n  aloft ssh train -- nvidia-smi")]
    Ssh(ssh::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Code> {
        let work = match self {
            Self::Launch(args) => boxed(|| args.run(context)),
            Self::Exec(args) => boxed(|| args.run(context)),
            Self::Plan(args) => boxed(|| args.run(context)),
            Self::Validate(args) => return args.run(context),
            Self::Status(args) => boxed(|| args.run(context)),
            Self::Queue(args) => boxed(|| args.run(context)),
            Self::Logs(args) => boxed(|| args.run(context)),
            Self::Cancel(args) => boxed(|| args.run(context)),
            Self::Eager(Eager::Ssh(args)) => boxed(|| args.run(context)),
            Self::SshConfig(args) => boxed(|| args.run(context)),
            Self::Stop(args) => boxed(|| args.run(context)),
            Self::Start(args) => boxed(|| args.run(context)),
            Self::Autostop(args) => boxed(|| args.run(context)),
            Self::Limit(args) => boxed(|| args.run(context)),
            Self::Top(args) => boxed(|| args.run(context)),
            Self::Dashboard(args) => boxed(|| args.run(context, "")),
            Self::Down(args) => boxed(|| args.run(context)),
            Self::Jobs(args) => boxed(|| args.run(context)),
            Self::Serve(args) => boxed(|| args.run(context)),
            Self::Controller(args) => boxed(|| args.run()),
            Self::Storage(args) => boxed(|| args.run(context)),
            Self::Volumes(args) => boxed(|| args.run(context)),
            Self::Gc(args) => boxed(|| args.run(context)),
            Self::Adopt(args) => boxed(|| args.run(context)),
            Self::State(args) => boxed(|| args.run(context)),
            Self::Spend => boxed(|| spend::run(context)),
            Self::CostReport(args) => boxed(|| args.run(context)),
            Self::Check(args) => boxed(|| args.run(context)),
            Self::Identity(args) => boxed(|| args.run(context)),
            Self::Gpus(args) => boxed(|| args.run(context)),
            Self::Catalog(args) => boxed(|| args.run(context)),
            Self::Plugin(args) => boxed(|| args.run(context)),
            Self::Ray(args) => boxed(|| args.run(context)),
            Self::Completions(args) => return args.run(),
            Self::Man => return generate::man_page(),
            Self::Schema(args) => return args.run(context),
            Self::Api(args) => return args.run(context),
            Self::ShowGpus(args) => boxed(|| args.run(context)),
        };
        work.await
    }
}

/// Out of line, or every command would begin by touching as much stack as the largest one needs.
#[inline(never)]
fn boxed<'a, F>(begin: impl FnOnce() -> F) -> LocalBoxFuture<'a, Result<Code>>
where
    F: Future<Output = Result<Code>> + 'a,
{
    Box::pin(begin())
}
