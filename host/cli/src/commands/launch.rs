use aloft::Aloft;
use aloft::engine::{Launch, LaunchClaim, LaunchOptions, Result, Status};
use aloft::task::{Source, TimeSpan};
use aloft_library::limits;
use aloft_library::tasks::{self, DryRun};
use aloft_views::{self as views, LaunchResult};

use super::{exec, ssh_config};
use crate::consent::ask_for_keys;
use crate::limit_flags::LimitFlags;
use crate::plan_table::PlanTable;
use crate::signals::Signal;
use crate::task_flags::{AutostopFlags, TaskFlags};
use crate::{Code, Context, interruption, limit_words};

#[derive(clap::Args)]
pub struct Args {
    /// A task file, or a shell command
    #[arg(value_name = "FILE_OR_COMMAND")]
    entrypoint: Vec<String>,
    /// The cluster's name; one that exists is reused
    #[arg(short, long)]
    cluster: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Return once the job is queued
    #[arg(short, long = "detach-run", alias = "async")]
    detach: bool,
    /// Only run the checks and show the plan
    #[arg(long)]
    dryrun: bool,
    /// With --dryrun, plan for these clouds whether or not they have credentials
    #[arg(long, value_delimiter = ',', requires = "dryrun")]
    clouds: Vec<String>,
    /// With --dryrun, show this many candidates
    #[arg(long, value_name = "N", requires = "dryrun")]
    limit: Option<usize>,
    /// Keep trying until somewhere has room
    #[arg(short, long)]
    retry_until_up: bool,
    /// Keep trying for this long, such as 6h
    #[arg(long, value_name = "TIME")]
    retry_for: Option<TimeSpan>,
    /// Skip setup and mounts if they are unchanged and have succeeded
    #[arg(long)]
    fast: bool,
    /// Skip setup
    #[arg(long)]
    no_setup: bool,
    #[arg(long, hide = true, allow_negative_numbers = true)]
    priority: Option<String>,
    #[command(flatten)]
    autostop: AutostopFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    task: TaskFlags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<Code> {
        let mut aloft = context.open_with(self.limits.settings())?;
        let mut source = self.task.source(&self.entrypoint)?;
        if let Some(priority) = self.priority.clone() {
            source.overrides.resources.push(("priority", priority));
        }
        if self.dryrun {
            return self.dry_run(context, &aloft, &source).await;
        }
        let task = tasks::read_one(&aloft, &source)?;
        let prepare = async |aloft: &Aloft| {
            let engine = &aloft.engine;
            engine.prepare_launch(task.clone(), self.options()).await
        };
        let launch = ask_for_keys(context, &mut aloft, self.yes, prepare).await?;
        let engine = &aloft.engine;
        self.confirm(context, &aloft, &launch).await?;
        let name = launch.name.clone();
        let why_remove = self.why_remove(&launch);
        let claim = LaunchClaim::default();
        let launching = async {
            limits::make_room(&aloft, &launch).await?;
            let launched = engine.launch_with_claim(launch, &claim).await;
            limits::hand_back(&aloft).await;
            launched
        };
        let started = match context.signals.race(launching).await {
            Ok(started) => started?,
            Err(signal) => {
                let claim = why_remove.map(|why| (claim, why));
                return Ok(clean_up(context, &aloft, &name, claim, signal).await);
            }
        };
        context.terminal.say(&format!(
            "{name} is up: `aloft ssh {name}` logs in, and `aloft down {name}` removes it."
        ));
        let (view, code) = exec::follow_or_detach(context, &aloft, started, self.detach).await?;
        context.report(&LaunchResult::Launched(view), String::new);
        Ok(code)
    }

    async fn dry_run(&self, context: &Context, aloft: &Aloft, source: &Source) -> Result<Code> {
        let file = tasks::read(aloft, source)?;
        let DryRun {
            cluster,
            plan,
            limits,
        } = tasks::dry_run(aloft, &file, self.options()).await?;
        let view = LaunchResult::Planned(views::Plan::new(&file, &plan, self.limit));
        let table = PlanTable::in_full(&aloft.engine, &plan, self.limit);
        context.report(&view, || table.of_file(&file));
        for line in limits
            .iter()
            .flat_map(|it| limit_words::of_plan(&cluster, it))
        {
            context.terminal.say(&line);
        }
        Ok(0)
    }

    fn options(&self) -> LaunchOptions {
        let mut options = LaunchOptions::default();
        options.cluster.clone_from(&self.cluster);
        options.idle_minutes = self.autostop.idle_minutes;
        options.down = self.autostop.down;
        options.wait_for = self.autostop.wait_for;
        options.send_key = self.autostop.send_key;
        options.retry_until_up = self.retry_until_up;
        options.retry_for = self.retry_for.map(Into::into);
        options.skip_setup = self.no_setup;
        options.fast = self.fast;
        options.clouds.clone_from(&self.clouds);
        options
    }

    /// Why a new cluster must not be left, if the launch is cut short before it can end itself.
    fn why_remove(&self, launch: &Launch) -> Option<&'static str> {
        if self.is_to_go(launch) {
            return Some("as --down asked");
        }
        let plan = launch.limit_plan()?;
        let has_deadline = plan.deadline.is_some() || plan.budget.is_some();
        has_deadline.then_some("since it could not have kept to its limits")
    }

    /// Whether a flag or the task's own `autostop` says that the cluster is to remove itself.
    fn is_to_go(&self, launch: &Launch) -> bool {
        let options = self.options();
        let mut alternatives = launch.task().resources.alternatives.iter();
        alternatives.all(|resources| {
            let autostop = options.autostop(resources).flatten();
            autostop.is_some_and(|autostop| autostop.down)
        })
    }

    async fn confirm(&self, context: &Context, aloft: &Aloft, launch: &Launch) -> Result<()> {
        let terminal = &context.terminal;
        if launch.existing.is_none()
            && let Some(plan) = &launch.plan
        {
            let table = PlanTable::for_prompt(context, &aloft.engine, plan);
            terminal.say(&table.of_task(0, launch.task()));
        }
        if let Some(plan) = launch.limit_plan() {
            for line in limit_words::of_plan(&launch.name, plan) {
                terminal.say(&line);
            }
        }
        terminal.warn_all(&launch.warnings);
        let name = &launch.name;
        if aloft.engine.unpushed()?.contains(name) {
            terminal.warn(format!(
                "this computer's own records have another {name}, which `aloft state push` has not moved"
            ));
        }
        let is_teammates = context.say_whose(&aloft.engine, std::slice::from_ref(name))?;
        let on_teammates = is_teammates.then(|| format!("Run the task on {name} all the same?"));
        let Some(question) = question(launch).or(on_teammates) else {
            return Ok(());
        };
        terminal.confirm(&question, self.yes).await?;
        let first = launch.candidates().first();
        let is_remote = first.is_some_and(|candidate| !candidate.manifest().only_when_named);
        if is_remote && !self.yes {
            ssh_config::offer_once(context, aloft).await;
        }
        Ok(())
    }
}

/// None if nothing more begins to bill.
fn question(launch: &Launch) -> Option<String> {
    let name = &launch.name;
    match (&launch.existing, &launch.plan) {
        (None, Some(_)) => Some(format!("Launch the new cluster {name}?")),
        (Some(_), Some(_)) => Some(format!("Go on with the interrupted launch of {name}?")),
        (Some(cluster), None) if cluster.status != Status::Up => {
            Some(format!("{name} is {}. Start it?", cluster.status.name()))
        }
        _ => None,
    }
}

/// Removes a cluster that was to end itself and never could, and says what is left.
async fn clean_up(
    context: &Context,
    aloft: &Aloft,
    name: &str,
    claim: Option<(LaunchClaim, &str)>,
    signal: Signal,
) -> Code {
    let Context {
        terminal, signals, ..
    } = context;
    signals.skip_echoes().await;
    terminal.say("Interrupted.");
    let mut last_signal = signal;
    if let Some((claim, why)) = claim {
        tokio::select! {
            removed = aloft.engine.remove_abandoned(claim) => match removed {
                Ok(true) => terminal.say(&format!("{name} is removed, {why}.")),
                Ok(false) => {}
                Err(error) => terminal.error(&error),
            },
            signal = signals.insistence() => last_signal = signal,
        }
    }
    interruption::say_what_is_left(context, aloft, &[name]);
    last_signal.exit_code()
}
