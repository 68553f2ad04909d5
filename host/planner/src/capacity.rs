//! Reservations, which go before all other offers, and machines that are not sold on demand.

use aloft_provider::catalog::{Listing, MachineType, Place};
use aloft_provider::{Manifest, feature, text};

use crate::price::Price;
use crate::search::{Hit, Want};
use crate::{Candidate, Market};

/// How one task can have one cloud's machines, besides at the prices of its list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub cloud: String,
    /// Whether the config lets it wait in the cloud's queue.
    pub can_queue: bool,
    /// Dollars an hour that the config offers for one spot machine.
    pub bid: Option<f64>,
    /// What its reservations have room for. The prices mean nothing.
    pub reserved: Listing,
}

impl Candidate {
    /// Whether a reservation has room for it.
    #[doc(hidden)]
    pub fn is_reserved(&self) -> bool {
        self.sale.hit.is_reserved
    }
}

/// Adds what is reserved to `hits`, and takes out what cannot be bought. Says why, if it took any out.
pub(crate) fn apply(
    hits: &mut Vec<Hit>,
    want: &Want<'_>,
    market: &Market,
    capacity: Option<&Capacity>,
) -> Option<String> {
    if want.spot {
        return None;
    }
    let reserved = match capacity {
        Some(capacity) => reserved_hits(hits, want, market, &capacity.reserved),
        None => Vec::new(),
    };
    for hit in hits.iter_mut() {
        for first in &reserved {
            if (first.host, first.add_on) == (hit.host, hit.add_on) {
                hit.places.retain(|place| !first.places.contains(place));
            }
        }
    }
    hits.retain(|hit| !hit.places.is_empty());

    let types = market.catalog.machine_types();
    let can_queue = capacity.is_some_and(|capacity| capacity.can_queue);
    let is_unsold = |hit: &mut Hit| !can_queue && !is_on_demand(&types[hit.host as usize]);
    let unsold: Vec<Hit> = hits.extract_if(.., is_unsold).collect();
    hits.extend(reserved);
    let unsold = &types[unsold.first()?.host as usize];
    Some(why_unsold(unsold, &market.manifest))
}

pub(crate) fn is_on_demand(machine: &MachineType) -> bool {
    !machine.lacks.iter().any(|name| name == feature::ON_DEMAND)
}

fn reserved_hits(hits: &[Hit], want: &Want<'_>, market: &Market, reserved: &Listing) -> Vec<Hit> {
    let catalog = &market.catalog;
    // Any large machine fits a task that asks for little, and should not be taken up by it.
    let is_specific =
        want.resources.accelerators.is_some() || want.resources.instance_type.is_some();
    let mut machines = want.machines(market);
    machines.retain(|(host, _)| is_specific || hits.iter().any(|hit| hit.host == *host));

    let mut found = Vec::new();
    for offer in &reserved.offers {
        let held = &reserved.machine_types[offer.machine_type as usize];
        let held_at = &reserved.places[offer.place as usize];
        let is_there = |place: &Place| {
            (&place.region, &place.zone) == (&held_at.region, &held_at.zone) && want.allows(place)
        };
        let Some(place) = catalog.places().iter().position(is_there) else {
            continue;
        };
        let place = place as u32;
        let offer_of = |machine| catalog.offers(machine).find(|it| it.place == place);
        let is_held = |&&(host, add_on): &&(u32, Option<u32>)| {
            let is_here =
                add_on.is_none_or(|add_on| offer_of(add_on).is_some_and(|it| it.price.is_some()));
            is_here && holds(held, catalog.machine_types(), host, add_on)
        };
        let Some(&(host, add_on)) = machines.iter().find(is_held) else {
            continue;
        };
        let disk = want.disk_price(catalog, host);
        let price = match offer_of(host).filter(|offer| offer.price.is_some()) {
            Some(offer) => want.price(catalog, &offer, add_on.and_then(offer_of).as_ref(), disk),
            None => Some(Price::PaidFor),
        };
        if let Some(price) = price {
            found.push(Hit {
                host,
                add_on,
                places: vec![place],
                in_one_zone: true,
                price,
                least_bid: 0.0,
                sold_out: false,
                is_reserved: true,
            });
        }
    }
    found
}

/// A reservation need not name the accelerator that comes with its type.
fn holds(held: &MachineType, types: &[MachineType], host: u32, add_on: Option<u32>) -> bool {
    let accelerator = &types[add_on.unwrap_or(host) as usize].accelerator;
    let has_accelerator = match held.accelerator {
        Some(_) => held.accelerator == *accelerator,
        None => add_on.is_none(),
    };
    held.name == types[host as usize].name && has_accelerator
}

fn why_unsold(machine: &MachineType, manifest: &Manifest) -> String {
    let cloud = &manifest.name;
    let mut ways = Vec::new();
    if manifest.has(feature::SPOT) {
        ways.push("`use_spot`".to_owned());
    }
    for (key, queue) in feature::queues(manifest) {
        ways.push(format!("{queue} (`{cloud}.{key}`)"));
    }
    if let Some(key) = feature::reservation_keys(manifest).next() {
        ways.push(format!("a reservation with room (`{cloud}.{key}`)"));
    }
    let subject = match &machine.accelerator {
        Some(accelerator) => format!("{accelerator} ({})", machine.name),
        None => machine.name.clone(),
    };
    let unsold = format!("it does not sell {subject} on demand");
    match ways.len() {
        0 => unsold,
        count => format!("{unsold}; that needs one of {}", text::list(ways, count)),
    }
}

#[cfg(test)]
mod tests;
