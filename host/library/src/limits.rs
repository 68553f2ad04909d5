//! Limits and the monthly budget, where they reach beyond the engine to the controllers.

use std::collections::BTreeMap;

use aloft_controller::Role;
use aloft_engine::{
    BudgetOutlook, Cluster, Coming, Engine, Error, ErrorKind, Launch, LimitStatus, Result, Sharing,
    Status,
};
use aloft_provider::{Millis, text};
use aloft_state::Database;
use aloft_task::{Config, Dollars};

use crate::Aloft;

const MOST_NAMED: usize = 5;

/// How some clusters stand with their limits, and the month with its budget, as last recorded.
pub struct Standing {
    /// By name, for those that have any limit.
    pub limits: BTreeMap<String, LimitStatus>,
    pub budget: Option<BudgetOutlook>,
    /// How what the machines hold to differs from the config, with the way out.
    pub drift: Option<String>,
}

/// [`standing`], for a command that does nothing else meanwhile.
pub async fn standing_at_once(engine: &Engine, clusters: &[Cluster]) -> Result<Standing> {
    Database::unthreaded(standing(engine, clusters)).await
}

pub async fn standing(engine: &Engine, clusters: &[Cluster]) -> Result<Standing> {
    let limits = engine.limits(clusters).await?;
    let configured = engine.config(&Config::default()).monthly_budget();
    let is_free = |cluster: &&Cluster| {
        let is_held = limits.get(&cluster.name).is_some_and(|it| it.is_budgeted);
        let bills = cluster.status == Status::Up && cluster.hourly_price() > 0.0;
        bills && cluster.control.is_none() && !is_held
    };
    let free: Vec<&str> = clusters
        .iter()
        .filter(is_free)
        .map(|it| &*it.name)
        .collect();
    let budget = engine.budget().await?;
    let is_spending = budget.as_ref().is_some_and(|it| it.hourly_price > 0.0);
    let shared = engine.shared_budget().await?;
    let teams = shared.filter(|_| engine.has_team()).map(Dollars);
    let drift = match (configured.or(teams), shared) {
        (Some(own), _) if let Some(teams) = teams.filter(|teams| *teams != own) => Some(format!(
            "The team's budget of {teams} holds, and not the {own} in your config"
        )),
        (None, Some(_)) => Some("The budget is no longer set, and still holds".into()),
        (Some(_), _) if !free.is_empty() => Some(format!(
            "The budget does not hold for {}",
            text::list(free, MOST_NAMED)
        )),
        (Some(now), shared) if is_spending && shared != Some(now.0) => {
            Some("The machines have not been told of this budget".into())
        }
        _ => None,
    };
    Ok(Standing {
        limits,
        budget,
        drift: drift.map(|it| format!("{it}; `aloft limit --apply-budget` fixes that")),
    })
}

/// The limits that `settings` name, each as `limits.KEY=VALUE`.
pub fn changes(aloft: &Aloft, settings: &[String]) -> Result<Config> {
    settings.iter().try_fold(Config::default(), |all, setting| {
        Ok(all.under(&Config::from_flag(setting, &aloft.clouds)?))
    })
}

/// Call it once the user has agreed to a launch, so that the controllers give up its share too.
/// Call [`hand_back`] after it.
pub async fn make_room(aloft: &Aloft, launch: &Launch) -> Result<()> {
    let is_up = |cluster: &Cluster| cluster.status == Status::Up;
    match launch.limit_plan() {
        Some(plan) if plan.budget.is_some() && !launch.existing.as_ref().is_some_and(is_up) => {
            make_room_for(aloft, plan.hourly_price, plan.deadline.map(|it| it.at)).await
        }
        _ => Ok(()),
    }
}

/// The engine shortens the other clusters itself, and cannot reach the controllers.
pub(crate) async fn make_room_for(
    aloft: &Aloft,
    hourly: f64,
    ends_at: Option<Millis>,
) -> Result<()> {
    for role in [Role::Jobs, Role::Serve] {
        if aloft.engine.load(role.cluster()).await?.is_some() {
            let client = aloft.controller(role);
            return client
                .share_budget(Sharing::Anew, Some(Coming { hourly, ends_at }))
                .await;
        }
    }
    Ok(())
}

/// Gives what ended machines have not used to those that run. A failure only leaves deadlines early.
pub async fn hand_back(aloft: &Aloft) {
    let client = aloft.controller(Role::Jobs);
    if let Err(error) = client.share_budget(Sharing::OnlyLonger, None).await {
        tracing::debug!(%error, "the budget was not shared out anew");
    }
}

/// Has all that runs hold to the budget as the config has it now, or to none. A team's budget stays
/// unless the config names one, or switches it off.
pub async fn apply_budget(aloft: &Aloft) -> Result<()> {
    aloft.config_faults.require_none()?;
    let engine = &aloft.engine;
    if engine.has_team() {
        engine.set_teams_budget().await?;
    }
    share_anew(
        aloft,
        engine.config(&Config::default()).has_budget_switched_off(),
    )
    .await
}

/// What the user should know before [`apply_budget`], if that changes their team's budget.
pub async fn change_to_teams_budget(aloft: &Aloft) -> Result<Option<String>> {
    let engine = &aloft.engine;
    let teams = engine.shared_budget().await?.filter(|_| engine.has_team());
    let config = engine.config(&Config::default());
    let change = |teams| match config.monthly_budget() {
        Some(own) if own != teams => Some(format!(
            "this changes the whole team's budget from {teams} to {own}"
        )),
        None if config.has_budget_switched_off() => {
            Some(format!("this lifts the whole team's budget of {teams}"))
        }
        _ => None,
    };
    Ok(teams.map(Dollars).and_then(change))
}

/// Counts this month as having cost that much so far.
pub async fn correct_spending(aloft: &Aloft, dollars: f64) -> Result<()> {
    aloft.config_faults.require_none()?;
    aloft.engine.correct_spending(dollars).await?;
    share_anew(aloft, false).await
}

async fn share_anew(aloft: &Aloft, is_switched_off: bool) -> Result<()> {
    let engine = &aloft.engine;
    aloft.step("Sharing the budget out");
    for error in engine.refresh(engine.load_all().await?).await? {
        aloft.warn(format!("{error}; its clusters count as last recorded"));
    }
    let client = aloft.controller(Role::Jobs);
    if engine.has_budget().await? && !is_switched_off {
        return client.share_budget(Sharing::Anew, None).await;
    }
    let held = client.lift_budget().await?;
    if held.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Node,
        format!(
            "the budget still holds for {}, which could not be reached",
            text::list(held, MOST_NAMED)
        ),
        "`aloft status -r` says what is wrong; then run this again",
    ))
}
