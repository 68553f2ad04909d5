//! From tasks to their candidates.

use std::collections::HashSet;
use std::sync::Arc;

use aloft_provider::{Image, Manifest, text};
use aloft_task::{AcceleratorChoice, Execution, Resources, Task};

use crate::candidate::Sale;
use crate::explain::describe;
use crate::gpus::Meaning;
use crate::needs::needs;
use crate::search::Want;
use crate::{
    Candidate, Capacity, LeftOut, Market, PlanError, PlanErrorKind, capacity, chain, explain,
};

#[derive(Clone, Default)]
pub struct TaskPlan {
    /// In the order to try them. Never empty.
    pub candidates: Vec<Candidate>,
    pub left_out: Vec<LeftOut>,
    /// Dollars to bring the task its data, if it runs on the first candidate.
    pub egress_cost: f64,
    pub warnings: Vec<String>,
}

pub struct Planner {
    /// In the order that settles ties.
    pub markets: Vec<Arc<Market>>,
    /// The other installed clouds, each with the reason that it is not planned for.
    pub closed: Vec<(Manifest, String)>,
}

/// All that decides a task's candidates, though not their order.
#[derive(PartialEq)]
struct Demand<'a> {
    alternatives: &'a [Resources],
    nodes: u32,
    capacities: &'a [Capacity],
}

impl Planner {
    pub fn plan(&self, tasks: &[Task], execution: Execution) -> Result<Vec<TaskPlan>, PlanError> {
        self.plan_with_capacity(tasks, execution, &[])
    }

    /// `capacities` has a list for each task.
    #[doc(hidden)]
    pub fn plan_with_capacity(
        &self,
        tasks: &[Task],
        execution: Execution,
        capacities: &[Vec<Capacity>],
    ) -> Result<Vec<TaskPlan>, PlanError> {
        let in_task = |at: usize, error: PlanError| match (&tasks[at].name, tasks.len()) {
            (_, 1) => error,
            (Some(name), _) => PlanError {
                message: format!("task {name}: {}", error.message),
                ..error
            },
            (None, _) => PlanError {
                message: format!("task {}: {}", at + 1, error.message),
                ..error
            },
        };
        let demands = Vec::from_iter(tasks.iter().enumerate().map(|(at, task)| Demand {
            alternatives: &task.resources.alternatives,
            nodes: task.nodes(),
            capacities: capacities.get(at).map_or(&[], Vec::as_slice),
        }));
        let mut plans: Vec<TaskPlan> = Vec::new();
        for (at, demand) in demands.iter().enumerate() {
            // The stages of a long pipeline mostly ask for a few kinds of machine.
            let plan = match demands[..at].iter().position(|it| it == demand) {
                Some(earlier) => plans[earlier].clone(),
                None => self.candidates(demand).map_err(|it| in_task(at, it))?,
            };
            plans.push(plan);
        }
        let installed: Vec<&Manifest> = self.installed().collect();
        let chain_length = if execution == Execution::Serial {
            tasks.len().max(1)
        } else {
            1
        };
        for (tasks, plans) in tasks
            .chunks(chain_length)
            .zip(plans.chunks_mut(chain_length))
        {
            chain::order(tasks, plans, &self.markets, &installed);
        }
        Ok(plans)
    }

    pub(crate) fn installed(&self) -> impl Iterator<Item = &Manifest> {
        self.markets
            .iter()
            .map(|market| &market.manifest)
            .chain(self.closed.iter().map(|(manifest, _)| manifest))
    }

    fn candidates(&self, demand: &Demand<'_>) -> Result<TaskPlan, PlanError> {
        let mut plan = TaskPlan::default();
        for (alternative, resources) in demand.alternatives.iter().enumerate() {
            self.add_alternative(
                &mut plan,
                alternative,
                resources,
                demand.nodes,
                demand.capacities,
            )?;
        }
        if demand.alternatives.len() > 1 {
            let mut seen = HashSet::new();
            plan.candidates.retain(|candidate| {
                let Sale { market, hit, .. } = &*candidate.sale;
                seen.insert((
                    Arc::as_ptr(market),
                    hit.host,
                    hit.add_on,
                    hit.places.clone(),
                    candidate.use_spot,
                ))
            });
        }
        let mut said = HashSet::new();
        let used: HashSet<String> = self
            .markets
            .iter()
            .filter(|market| {
                plan.candidates
                    .iter()
                    .any(|candidate| Arc::ptr_eq(&candidate.sale.market, market))
            })
            .map(|market| market.manifest.name.clone())
            .collect();
        plan.left_out.retain(|left_out| {
            !used.contains(&left_out.cloud)
                && said.insert((left_out.cloud.clone(), left_out.reason.clone()))
        });
        if !plan.candidates.is_empty() {
            return Ok(plan);
        }
        let is_approximate = |left_out: &LeftOut| {
            self.markets.iter().any(|market| {
                market.manifest.name == left_out.cloud && market.catalog.is_approximate()
            })
        };
        let hint = if plan.left_out.iter().any(is_approximate) {
            "only common machines are known until `aloft catalog update` has run; `aloft gpus list` shows them"
        } else {
            "change the task, or enable more clouds (`aloft check`); `aloft gpus list` shows what is sold"
        };
        let asked = text::list(demand.alternatives.iter().map(describe), 4);
        let nodes = if demand.nodes > 1 {
            format!("{} nodes of ", demand.nodes)
        } else {
            String::new()
        };
        Err(PlanError {
            kind: PlanErrorKind::Infeasible,
            message: format!("nothing on offer fits {nodes}{asked}"),
            hint: hint.into(),
            left_out: plan.left_out,
        })
    }

    fn add_alternative(
        &self,
        plan: &mut TaskPlan,
        alternative: usize,
        resources: &Resources,
        num_nodes: u32,
        capacities: &[Capacity],
    ) -> Result<(), PlanError> {
        let markets = self.markets_for(resources, &mut plan.left_out)?;
        let is_settled = resources.cloud.is_some()
            || resources.region.is_some()
            || resources.zone.is_some()
            || resources.instance_type.is_some();
        let mut accelerators = Meaning::default();
        if let Some(request) = &resources.accelerators {
            let is_one_cloud = resources.cloud.is_some() && !markets.is_empty();
            accelerators = Meaning::of(&request.choice, &markets, is_one_cloud)?;
            if let AcceleratorChoice::Named(written) = &request.choice
                && let Some(name) = &accelerators.name
                && name != written
            {
                plan.warnings.push(format!(
                    "the accelerator `{written}` is taken to mean {name}"
                ));
            }
        }
        if markets.len() > 1
            && !is_settled
            && matches!(resources.image_id.everywhere, Some(Image::Machine(_)))
        {
            return Err(PlanError::invalid(
                "a machine image belongs to one cloud, but the task names none".into(),
                "add `infra: CLOUD`, or use `image_id: docker:IMAGE`",
            ));
        }
        let features = needs(resources, num_nodes);
        for market in markets {
            let mut capacities = capacities.iter();
            let capacity = capacities.find(|capacity| capacity.cloud == market.manifest.name);
            let want = Want {
                bid: capacity.and_then(|capacity| capacity.bid),
                ..Want::new(resources, &accelerators, &features)
            };
            if is_settled {
                self.check_on_one_cloud(&want, market)?;
            }
            let mut obstacle = explain::missing_feature(&want, &market.manifest);
            let mut hits = Vec::new();
            if obstacle.is_none() {
                hits = want.search(market);
                obstacle = capacity::apply(&mut hits, &want, market, capacity);
            }
            if hits.is_empty() {
                let reason = obstacle.unwrap_or_else(|| explain::nothing_fits(&want, market));
                plan.left_out.push(LeftOut {
                    cloud: market.manifest.name.clone(),
                    reason,
                    named: resources.cloud.is_some(),
                });
            }
            let mut shared = HashSet::new();
            plan.candidates.extend(hits.into_iter().filter_map(|hit| {
                let machine = &market.catalog.machine_types()[hit.host as usize];
                let share = want.share(market, machine).map(Box::new);
                // Shares of like machines in one place are one order: the cloud picks the machine.
                let is_new = share.as_ref().is_none_or(|share| {
                    shared.insert((
                        &machine.name,
                        hit.places.clone(),
                        share.accelerator.as_ref().map(ToString::to_string),
                    ))
                });
                is_new.then(|| Candidate {
                    sale: Arc::new(Sale {
                        disk_price: want.disk_price(&market.catalog, hit.host),
                        market: market.clone(),
                        hit,
                        share,
                    }),
                    alternative,
                    use_spot: want.spot,
                })
            }));
        }
        Ok(())
    }
}
