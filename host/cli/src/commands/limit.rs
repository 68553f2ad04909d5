use aloft::Aloft;
use aloft::engine::{Cluster, Result, Status};
use aloft::provider::{Clock, SystemClock};
use aloft::task::Dollars;
use aloft_library::limits::{self, Standing};
use aloft_views::{ClusterLimits, LimitResult};

use crate::consent::ask_for_keys;
use crate::limit_flags::LimitFlags;
use crate::output::{or_dash, table};
use crate::{Code, Context, bad_usage, limit_words};

#[derive(clap::Args)]
pub struct Args {
    /// With none, all are shown
    cluster: Option<String>,
    /// Do not ask, even if the new limit has been reached already
    #[arg(short, long)]
    yes: bool,
    /// Let the head hold a key of yours, where it needs one to end itself
    #[arg(long)]
    send_key: bool,
    /// Have all that runs hold to `limits.monthly_budget` as it is set now, or to none
    #[arg(long, conflicts_with = "cluster")]
    apply_budget: bool,
    /// Have the budget count this month as having cost this much so far
    #[arg(long, value_name = "DOLLARS", conflicts_with = "cluster")]
    spent: Option<Dollars>,
    #[command(flatten)]
    limits: LimitFlags,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<Code> {
        let settings = self.limits.settings();
        let mut aloft = context.open_leniently()?;
        match &self.cluster {
            _ if settings.is_empty() => {}
            Some(name) => self.change(context, &mut aloft, name, &settings).await?,
            None => bad_usage("name the cluster whose limits are to change"),
        }
        if let Some(spent) = self.spent {
            limits::correct_spending(&aloft, spent.0).await?;
        }
        if self.apply_budget {
            if let Some(change) = limits::change_to_teams_budget(&aloft).await? {
                let terminal = &context.terminal;
                terminal.warn(change);
                terminal
                    .confirm("Go on?", self.yes || !terminal.can_ask())
                    .await?;
            }
            limits::apply_budget(&aloft).await?;
        }
        let mut clusters = match &self.cluster {
            Some(name) => vec![aloft.engine.cluster(name)?],
            None => aloft.status(&[])?,
        };
        clusters.retain(|it| it.control.is_none() || self.cluster.is_some());
        let standing = limits::standing(&aloft.engine, &clusters).await?;
        if standing.budget.is_none() && (self.spent.is_some() || self.apply_budget) {
            let none = "No budget holds, since your config sets no `limits.monthly_budget`.";
            context.terminal.say(none);
        }
        let view = |it: &Cluster| ClusterLimits::new(&it.name, standing.limits.get(&it.name));
        let view = LimitResult::new(
            clusters.iter().map(view).collect(),
            standing.budget.as_ref(),
        );
        context.report(&view, || render(&clusters, &standing));
        Ok(0)
    }

    async fn change(
        &self,
        context: &Context,
        aloft: &mut Aloft,
        name: &str,
        settings: &[String],
    ) -> Result<()> {
        let changes = limits::changes(aloft, settings)?;
        context.say_whose(&aloft.engine, &[name.to_owned()])?;
        let preview = async |aloft: &Aloft| {
            let engine = &aloft.engine;
            engine.preview_limits(name, &changes, self.send_key).await
        };
        let plan = ask_for_keys(context, aloft, self.yes, preview).await?;
        let terminal = &context.terminal;
        // The count began at the launch, which is easily forgotten.
        if plan.deadline.is_some_and(|it| it.at <= SystemClock.now()) {
            terminal.say(&limit_words::of_plan(name, &plan).join("\n"));
            terminal
                .confirm("Go on?", self.yes || !terminal.can_ask())
                .await?;
        }
        let engine = &aloft.engine;
        engine.change_limits(name, &changes, self.send_key).await?;
        limits::hand_back(aloft).await;
        Ok(())
    }
}

fn render(clusters: &[Cluster], standing: &Standing) -> String {
    let header = ["NAME", "MAX_DURATION", "MAX_COST", "IDLE_GPU", "THEN"];
    let row = |cluster: &Cluster| {
        let status = standing.limits.get(&cluster.name);
        let limits = status.map(|it| it.limits).unwrap_or_default();
        let enforced = status.filter(|it| it.is_enforced && cluster.status == Status::Up);
        [
            cluster.name.clone(),
            or_dash(limits.max_duration),
            or_dash(limits.max_cost),
            or_dash(limits.idle_gpu),
            or_dash(enforced.map(|it| if it.removes { "down" } else { "stop" })),
        ]
    };
    let mut lines = match clusters {
        [] => vec!["No clusters.".into()],
        _ => vec![table(header, clusters.iter().map(row))],
    };
    let ending = |it: &Cluster| limit_words::of_cluster(it, standing.limits.get(&it.name)?);
    lines.extend(clusters.iter().filter_map(ending));
    lines.extend(limit_words::of_month(standing));
    lines.join("\n")
}
