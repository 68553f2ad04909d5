//! Orders each task's candidates by what the whole chain then costs, egress included.
//!
//! Egress depends only on the two clouds, so dynamic programming over clouds is exact.

use std::sync::Arc;

use aloft_provider::Manifest;
use aloft_provider::manifest::EgressTier;
use aloft_task::Task;

use crate::{Candidate, Market, TaskPlan};

pub fn egress_cost(tiers: &[EgressTier], gigabytes: f64) -> f64 {
    let mut cost = 0.0;
    for (at, tier) in tiers
        .iter()
        .enumerate()
        .take_while(|(_, tier)| gigabytes > tier.from_gb)
    {
        let until = tiers
            .get(at + 1)
            .map_or(gigabytes, |next| next.from_gb.min(gigabytes));
        cost = if tier.whole {
            until * tier.price_per_gb
        } else {
            cost + (until - tier.from_gb) * tier.price_per_gb
        };
    }
    cost
}

/// The fee for moving data from one cloud to another.
fn transfer(from: &Manifest, to: &str, gigabytes: f64) -> f64 {
    if from.name == to {
        0.0
    } else {
        egress_cost(&from.planning.egress, gigabytes)
    }
}

/// What comes before cost: the order of the alternatives where there is one, then being reserved, then
/// being in stock, then having a known price.
fn precedence(task: &Task, candidate: &Candidate) -> (usize, bool, bool, bool) {
    (
        if task.resources.ordered {
            candidate.alternative
        } else {
            0
        },
        !candidate.sale.hit.is_reserved,
        candidate.is_sold_out(),
        candidate.has_unknown_price(),
    )
}

pub fn order(
    tasks: &[Task],
    plans: &mut [TaskPlan],
    markets: &[Arc<Market>],
    installed: &[&Manifest],
) {
    let market_of = |candidate: &Candidate| {
        markets
            .iter()
            .position(|market| Arc::ptr_eq(market, &candidate.sale.market))
            .unwrap_or(0)
    };
    let running = |task: &Task, candidate: &Candidate| {
        candidate.sale.hit.price.cost() * f64::from(task.nodes())
    };
    let fetching = |task: &Task, cloud: &str| {
        let Some(inputs) = &task.inputs else {
            return 0.0;
        };
        let scheme = inputs.location.split_once("://").map(|(scheme, _)| scheme);
        let home = installed.iter().find(|manifest| {
            manifest
                .planning
                .storage_schemes
                .iter()
                .any(|known| Some(known.as_str()) == scheme)
        });
        home.map_or(0.0, |home| transfer(home, cloud, inputs.gigabytes))
    };
    let handing_on = |task: &Task, from: &Market, to: &Market| {
        task.outputs.as_ref().map_or(0.0, |outputs| {
            transfer(&from.manifest, &to.manifest.name, outputs.gigabytes)
        })
    };

    // onward[task][market]: with that task on that market, its fetching and the least that all later tasks cost.
    let mut onward = vec![Vec::new(); tasks.len()];
    let mut from_next: Option<Vec<f64>> = None;
    for (at, task) in tasks.iter().enumerate().rev() {
        let later = |from: &Market| {
            let Some(from_next) = &from_next else {
                return 0.0;
            };
            markets
                .iter()
                .zip(from_next)
                .map(|(to, cost)| handing_on(task, from, to) + cost)
                .fold(f64::INFINITY, f64::min)
        };
        onward[at] = markets
            .iter()
            .map(|market| fetching(task, &market.manifest.name) + later(market))
            .collect();
        let candidates = &plans[at].candidates;
        let first = candidates
            .iter()
            .map(|candidate| precedence(task, candidate))
            .min();
        let mut from_here = vec![f64::INFINITY; markets.len()];
        for candidate in candidates
            .iter()
            .filter(|candidate| Some(precedence(task, candidate)) == first)
        {
            let market = market_of(candidate);
            from_here[market] =
                from_here[market].min(running(task, candidate) + onward[at][market]);
        }
        from_next = Some(from_here);
    }

    let mut previous: Option<(&Task, Arc<Market>)> = None;
    for ((task, plan), onward) in tasks.iter().zip(plans).zip(onward) {
        let receiving = |to: &Market| {
            previous
                .as_ref()
                .map_or(0.0, |(task, from)| handing_on(task, from, to))
        };
        let beside: Vec<f64> = markets
            .iter()
            .zip(onward)
            .map(|(market, onward)| receiving(market) + onward)
            .collect();
        // Costs are never negative, and such floats are ordered as their bits are.
        plan.candidates.sort_by_cached_key(|candidate| {
            let rank = (running(task, candidate) + beside[market_of(candidate)]).to_bits();
            (precedence(task, candidate), rank)
        });
        if let Some(chosen) = plan.candidates.first() {
            plan.egress_cost = receiving(&chosen.sale.market) + fetching(task, chosen.cloud());
            previous = Some((task, chosen.sale.market.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiers_price_the_excess_or_the_whole() {
        let tier = |from_gb, price_per_gb, whole| EgressTier {
            from_gb,
            price_per_gb,
            whole,
        };
        let tiers = [
            tier(1.0, 0.5, false),
            tier(11.0, 0.25, false),
            tier(100.0, 0.125, true),
        ];
        let costs = [0.0, 1.0, 11.0, 15.0, 200.0].map(|gigabytes| egress_cost(&tiers, gigabytes));
        assert_eq!(costs, [0.0, 0.0, 5.0, 6.0, 25.0]);
    }
}
