use std::collections::{BTreeMap, HashMap};

use aloft::engine::{Attempt, AutostopProblem, Cluster, Engine, Error, ErrorCase, Result, Spend};
use aloft::provider::text;
use aloft::task::Autostop;
use aloft_library::limits::{self, Standing};
use aloft_library::selection;
use aloft_library::team::Whose;
use aloft_views::{self as views, StatusResult};

use crate::output::{ago, lines, or_dash, table_with_users, when};
use crate::{Code, Context, limit_words, spending};

#[derive(clap::Args)]
pub struct Args {
    /// Names, or patterns such as 'train-*'
    #[arg(value_name = "CLUSTER")]
    names: Vec<String>,
    /// Ask the clouds, check each autostop, and retry any unfinished teardown
    #[arg(short, long)]
    refresh: bool,
    /// Print only the head node's address
    #[arg(long, group = "one")]
    ip: bool,
    /// Print only where this port is reached
    #[arg(long, value_name = "PORT", group = "one")]
    endpoint: Option<u16>,
    /// Print where each open port is reached
    #[arg(long, group = "one")]
    endpoints: bool,
    /// Show your teammates' clusters too
    #[arg(short = 'u', long)]
    all_users: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<Code> {
        let whose = Whose::by_flag(self.all_users);
        let wants_one_thing = self.ip || self.endpoints || self.endpoint.is_some();
        let (engine, clusters, users) = if self.refresh {
            let aloft = context.open_leniently()?;
            let clusters = aloft.refreshed_status_of(whose, &self.names).await?;
            if !wants_one_thing {
                let unasked = aloft.refresh_work_costs().await?;
                context.terminal.warn_all(&unasked);
            }
            let users = aloft.engine.users_of_clusters()?;
            (aloft.engine, clusters, users)
        } else {
            let engine = context.setup().open_engine_leniently()?;
            let users = engine.users_of_clusters()?;
            let clusters = selection::clusters(&engine, whose, &users, &self.names)?;
            (engine, clusters, users)
        };
        if self.ip {
            let ip = engine.head_address(only_name(&clusters)?).await?;
            context.report(&StatusResult::Address { ip: ip.clone() }, || ip);
        } else if wants_one_thing {
            self.show_endpoints(context, &engine, only_name(&clusters)?)
                .await?;
        } else {
            self.show_clusters(context, &engine, &clusters, &users)
                .await?;
        }
        // The process is about to end, which frees all this far quicker.
        std::mem::forget((engine, clusters));
        Ok(0)
    }

    async fn show_clusters(
        &self,
        context: &Context,
        engine: &Engine,
        clusters: &[Cluster],
        users: &HashMap<String, String>,
    ) -> Result<()> {
        let problems = engine.autostop_problems()?;
        let standing = limits::standing_at_once(engine, clusters).await?;
        let spend = engine.spend()?;
        let user_of = |it: &Cluster| users.get(&it.name).map_or(engine.user(), String::as_str);
        let view_of = |cluster: &Cluster| {
            let name = &cluster.name;
            views::Cluster::new(
                cluster,
                user_of(cluster),
                problems.get(name),
                standing.limits.get(name),
            )
        };
        let view = StatusResult::Clusters(clusters.iter().map(view_of).collect());
        context.report(&view, || {
            let has_others = clusters.iter().any(|it| user_of(it) != engine.user());
            let names_users = has_others || (self.all_users && engine.has_team());
            let users_shown =
                names_users.then(|| clusters.iter().map(|it| user_of(it).to_owned()).collect());
            let mut parts = vec![table_of(clusters, users_shown)];
            let unshown = users.len().saturating_sub(clusters.len());
            if unshown > 0 && self.names.is_empty() {
                let count = text::count(unshown, "cluster");
                parts.push(format!("Your teammates have {count}, which -u shows."));
            }
            if !clusters.is_empty() || !spend.charges.is_empty() || !spend.unknown.is_empty() {
                parts.extend(notes(
                    clusters,
                    &problems,
                    &standing,
                    &spend,
                    context.verbose,
                ));
            }
            lines(parts)
        });
        Ok(())
    }

    async fn show_endpoints(&self, context: &Context, engine: &Engine, name: &str) -> Result<()> {
        let endpoints = engine.endpoints(name, self.endpoint).await?;
        if endpoints.is_empty() {
            let closed = Error::invalid(
                format!("{name} has no open ports"),
                "launch with --ports, or with `resources.ports`",
            );
            return Err(closed.in_case(ErrorCase::PortNotOpen));
        }
        let addresses: BTreeMap<u16, String> = endpoints
            .iter()
            .map(|endpoint| (endpoint.port, endpoint.to_string()))
            .collect();
        let text = if self.endpoints {
            lines(
                addresses
                    .iter()
                    .map(|(port, address)| format!("{port}: {address}")),
            )
        } else {
            lines(addresses.values().cloned())
        };
        context.report(&StatusResult::Endpoints(addresses), || text);
        Ok(())
    }
}

fn only_name(clusters: &[Cluster]) -> Result<&str> {
    match clusters {
        [cluster] => Ok(&cluster.name),
        _ => Err(Error::invalid(
            format!("{} clusters match", clusters.len()),
            "name exactly one",
        )),
    }
}

pub fn table_of(clusters: &[Cluster], users: Option<Vec<String>>) -> String {
    let header = ["NAME", "STATUS", "WHERE", "MACHINES", "$/HOUR", "AUTOSTOP"];
    match clusters {
        [] => "No clusters.".into(),
        _ => table_with_users(header, clusters.iter().map(row), users),
    }
}

fn notes(
    clusters: &[Cluster],
    problems: &BTreeMap<String, AutostopProblem>,
    standing: &Standing,
    spend: &Spend,
    verbose: bool,
) -> Vec<String> {
    let mut lines = Vec::new();
    for cluster in clusters {
        let name = &cluster.name;
        if verbose {
            let ports = format!(", with ports {}", cluster.ports);
            let ports = when(!cluster.ports.is_empty(), &ports);
            lines.push(format!(
                "{name}: launched {}{ports}.",
                ago(cluster.created_at)
            ));
        }
        if let Some(note) = &cluster.note {
            lines.push(format!("{name}: {note}."));
        }
        if cluster.current.as_ref().is_some_and(Attempt::is_adopted) {
            lines.push(format!(
                "{name}: it was adopted, and its ssh keys are gone."
            ));
        }
        if let Some(AutostopProblem { text, seen_at, .. }) = problems.get(name) {
            lines.push(format!("{name}: {text} (seen {}).", ago(*seen_at)));
        }
        if let Some(limits) = standing.limits.get(name) {
            lines.extend(limit_words::of_cluster(cluster, limits));
        }
    }
    for note in spending::notes(&spend.charges) {
        if !lines.contains(&note) {
            lines.push(note);
        }
    }
    lines.extend(limit_words::of_month(standing));
    lines.extend(spending::summary(spend));
    lines
}

fn row(cluster: &Cluster) -> [String; 6] {
    [
        cluster.name.clone(),
        cluster.status.name().into(),
        or_dash(cluster.shown().map(place)),
        or_dash(cluster.shown().map(machines)),
        spending::price(hourly_price(cluster)),
        or_dash(cluster.autostop.as_ref().map(autostop)),
    ]
}

/// None if its cloud gives no price for a machine that bills.
fn hourly_price(cluster: &Cluster) -> Option<f64> {
    let mut bills = cluster.attempts().map(Attempt::bill);
    let is_priced = bills.all(|bill| bill.hourly_price().is_some());
    is_priced.then(|| cluster.hourly_price())
}

fn place(attempt: &Attempt) -> String {
    let holdings = &attempt.holdings;
    crate::output::place(&holdings.cloud, &holdings.region, attempt.zone())
}

fn machines(Attempt { order, .. }: &Attempt) -> String {
    let spot = when(order.spot, " spot");
    format!("{} x {}{spot}", order.num_nodes, order.instance_type)
}

fn autostop(autostop: &Autostop) -> String {
    format!("{}m{}", autostop.idle_minutes, when(autostop.down, " down"))
}
