//! A plan as text.

use std::collections::HashSet;

use aloft::engine::{Engine, Plan};
use aloft::planner::{Candidate, LeftOut};
use aloft::provider::text;
use aloft::task::{Task, TaskFile};

use crate::output::{dollars, or_dash, place, table, when};
use crate::{Context, spending};

const MAX_ROWS: usize = 12;

pub struct PlanTable<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    /// Without one, the best candidate of each cloud and accelerator is shown.
    limit: Option<usize>,
    /// Whether to say why each cloud that has no candidate was left out.
    with_reasons: bool,
}

impl<'a> PlanTable<'a> {
    /// As the result of a command.
    pub fn in_full(engine: &'a Engine, plan: &'a Plan, limit: Option<usize>) -> Self {
        Self {
            engine,
            plan,
            limit,
            with_reasons: true,
        }
    }

    /// Before the question whether to buy.
    pub fn for_prompt(context: &Context, engine: &'a Engine, plan: &'a Plan) -> Self {
        Self {
            engine,
            plan,
            limit: None,
            with_reasons: context.verbose,
        }
    }

    /// A table for each task.
    pub fn of_file(&self, file: &TaskFile) -> String {
        if let [task] = &file.tasks[..] {
            return self.of_task(0, task);
        }
        let mut sections = Vec::new();
        for (position, task) in file.tasks.iter().enumerate() {
            let name = task.name.clone().unwrap_or((position + 1).to_string());
            sections.push(format!("Task {name}\n{}", self.of_task(position, task)));
        }
        sections.join("\n\n")
    }

    /// `position` is the task's in the plan.
    pub fn of_task(&self, position: usize, task: &Task) -> String {
        let planned = &self.plan.tasks[position];
        let shown = self.shown(&planned.candidates);
        let mut lines = vec![table(
            ["WHERE", "INSTANCE", "vCPU", "GB", "GPUS", "$/HOUR"],
            shown.iter().map(|candidate| row(candidate, task.nodes())),
        )];
        if planned.candidates.len() > shown.len() {
            lines.push(format!(
                "A launch tries up to {}; `aloft plan --limit N` lists them.",
                text::count(planned.candidates.len(), "candidate")
            ));
        }
        if planned.egress_cost > 0.0 {
            let cost = dollars(Some(planned.egress_cost));
            lines.push(format!("Moving its data to the first costs ${cost} more."));
        }
        lines.extend(disk_line(&shown, task.nodes()));
        for (source, clouds) in self.price_sources(&shown) {
            lines.push(format!("Prices of {}: {source}.", clouds.join(", ")));
        }
        if self.with_reasons {
            let reasons = LeftOut::lines(&planned.left_out).into_iter();
            lines.extend(reasons.map(|line| format!("Not {line}.")));
        }
        lines.join("\n")
    }

    fn shown(&self, candidates: &'a [Candidate]) -> Vec<&'a Candidate> {
        if let Some(limit) = self.limit {
            return candidates.iter().take(limit).collect();
        }
        let mut shown: Vec<&Candidate> = Vec::new();
        for candidate in candidates {
            let is_alike = |other: &&Candidate| {
                std::ptr::eq(other.manifest(), candidate.manifest())
                    && other.alternative == candidate.alternative
            };
            if shown.len() < MAX_ROWS && !shown.iter().any(is_alike) {
                shown.push(candidate);
            }
        }
        shown
    }

    /// Each source of the prices that are shown, with its clouds.
    fn price_sources(&self, shown: &[&Candidate]) -> Vec<(String, Vec<&str>)> {
        let priced: HashSet<&str> = shown
            .iter()
            .filter(|candidate| candidate.hourly_price().is_some())
            .filter(|candidate| !candidate.manifest().only_when_named)
            .map(|candidate| candidate.cloud())
            .collect();
        let mut sources: Vec<(String, Vec<&str>)> = Vec::new();
        for (cloud, provenance) in &self.plan.catalogs {
            if !priced.contains(cloud.as_str()) {
                continue;
            }
            let source = self.engine.describe_provenance(provenance);
            match sources.iter_mut().find(|(known, _)| *known == source) {
                Some((_, clouds)) => clouds.push(cloud),
                None => sources.push((source, vec![cloud])),
            }
        }
        sources
    }
}

/// What the disks add to the rows, of those where they cost extra.
fn disk_line(shown: &[&Candidate], nodes: u32) -> Option<String> {
    let mut parts = Vec::new();
    for candidate in shown {
        if let Some(each) = candidate.disk_hourly_price() {
            let price = dollars(Some(each * f64::from(nodes)));
            let part = format!("${price} on {}", candidate.cloud());
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
    }
    (!parts.is_empty()).then(|| {
        let parts = text::list(parts, MAX_ROWS);
        format!("The prices include the disk: {parts}. A smaller `disk_size` costs less.")
    })
}

fn row(candidate: &Candidate, nodes: u32) -> [String; 6] {
    let machines = match nodes {
        0 | 1 => candidate.instance_type().to_owned(),
        _ => format!("{nodes} x {}", candidate.instance_type()),
    };
    let memory = candidate.memory_gib();
    let decimals = if memory < 1.0 { 2 } else { 0 };
    let price = candidate.hourly_price().map(|each| each * f64::from(nodes));
    let price = if candidate.has_unknown_price() {
        spending::price(price)
    } else {
        dollars(price)
    };
    let roughly = when(candidate.is_approximate(), "~");
    let spot = when(candidate.use_spot, " spot");
    let sold_out = when(candidate.is_sold_out(), " sold out");
    [
        place(candidate.cloud(), candidate.region(), candidate.zone()),
        machines,
        candidate.vcpus().to_string(),
        format!("{memory:.decimals$}"),
        or_dash(candidate.accelerator()),
        format!("{roughly}{price}{spot}{sold_out}"),
    ]
}
