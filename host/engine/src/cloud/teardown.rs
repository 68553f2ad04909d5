//! Removes all that exists under one set of marks. Every step can be repeated.

use std::time::Duration;

use aloft_provider::{
    ErrorKind, ErrorScope, MachineRef, MachineState, ProviderError, ProviderResult, SideResource, text,
};
use aloft_state::{Attempt, Holdings};
use futures::future::join_all;

use super::retry::{Poll, timed_out};
use crate::engine::Cloud;
use crate::{Engine, Event};

/// The least time for which a refusal that may pass, such as "still in use", is waited out.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// How long to wait for the cloud.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    /// Until everything is confirmed gone.
    Full,
    /// The same, except for side resources that may not be listed yet: they cost nothing meanwhile.
    Machines,
    /// Not at all: this is a debt, and the user came for something else.
    None,
}

impl Engine {
    /// `Ok` means that the cloud has confirmed that nothing is left.
    pub(crate) async fn undo(&self, cloud: &Cloud, attempt: &mut Attempt, patience: Patience) -> ProviderResult<()> {
        self.doubt_lost_request(cloud, attempt);
        let followed = match patience {
            Patience::None if self.clock().now() < self.operation_deadline(cloud, attempt) => {
                Err(unconfirmed("a machine is still being created"))
            }
            _ => self.follow_create(cloud, attempt).await,
        };
        let emptied = self.terminate_all(cloud, &mut attempt.holdings, patience).await;
        if attempt.request.is_some() {
            followed?;
        }
        emptied?;
        self.delete_side_resources(cloud, &mut attempt.holdings, patience).await
    }

    /// When the attempt's pending create, if it has one, should have ended.
    pub(super) fn operation_deadline(&self, cloud: &Cloud, attempt: &Attempt) -> i64 {
        attempt.request.as_ref().map_or(0, |request| {
            request.sent_at.saturating_add_unsigned(cloud.boot_time().as_secs().saturating_mul(1000))
        })
    }

    pub(super) async fn terminate(&self, cloud: &Cloud, machine: &MachineRef) -> ProviderResult<()> {
        absent_is_done(self.finish(cloud, async |state| cloud.provider.terminate(machine, state).await).await)
    }

    pub(super) async fn terminate_all(
        &self,
        cloud: &Cloud,
        holdings: &mut Holdings,
        patience: Patience,
    ) -> ProviderResult<()> {
        let refusal_time = cloud.settle_time().max(LEAST_PATIENCE);
        let (mut poll, mut deadlines) = (Poll::new(cloud), None);
        // A listing can lag in both directions, so whatever was ever known by id is terminated by id.
        let mut known: Vec<String> = holdings.machines.iter().map(|machine| machine.id.clone()).collect();
        for round in 0.. {
            known.extend(holdings.unlisted.iter().cloned());
            let listed = self.list(cloud, holdings).await?;
            let by_id = |id| MachineRef {
                id,
                marks: holdings.marks.clone(),
                region: holdings.region.clone(),
                zone: holdings.zone.clone(),
            };
            let unlisted: Vec<MachineRef> =
                known.drain(..).filter(|id| listed.iter().all(|machine| machine.id != *id)).map(by_id).collect();
            join_all(unlisted.iter().map(|machine| cloud.provider.terminate(machine, None))).await;
            if !holdings.may_hold_machines() {
                break;
            }
            let alive: Vec<MachineRef> = holdings
                .machines
                .iter()
                .filter(|machine| machine.state != MachineState::Terminating)
                .map(|machine| machine.reference())
                .collect();
            let refusal = join_all(alive.iter().map(|machine| self.terminate(cloud, machine)))
                .await
                .into_iter()
                .find_map(Result::err);
            if !holdings.machines.is_empty() {
                let (to_accept, to_finish) =
                    *deadlines.get_or_insert((self.clock().after(refusal_time), self.clock().after(cloud.boot_time())));
                let (deadline, limit) =
                    if alive.is_empty() { (to_finish, cloud.boot_time()) } else { (to_accept, refusal_time) };
                if self.clock().now() > deadline || refusal.as_ref().is_some_and(|refusal| !refusal.kind.passes()) {
                    return Err(refusal.unwrap_or_else(|| timed_out("the machine did not go", limit)));
                }
            }
            if patience == Patience::None && (round > 0 || alive.is_empty()) {
                return Err(refusal.unwrap_or_else(|| unconfirmed("a machine may still exist")));
            }
            self.emit(Event::Waiting(match holdings.machines.len() {
                0 => format!(
                    "a machine may still appear; looking for it for {}",
                    text::span(holdings.machines_settle_at - self.clock().now())
                ),
                left => format!("{} left", text::count(left, "machine")),
            }));
            self.clock().sleep(poll.next_pause()).await;
        }
        Ok(())
    }

    pub(super) async fn delete_side_resources(
        &self,
        cloud: &Cloud,
        holdings: &mut Holdings,
        patience: Patience,
    ) -> ProviderResult<()> {
        let (deadline, mut poll) = (self.clock().after(cloud.settle_time().max(LEAST_PATIENCE)), Poll::new(cloud));
        loop {
            let (query, has_settled) = (cloud.query(holdings), self.clock().now() >= holdings.side_resources_settle_at);
            let mut targets = self.retry(cloud, || cloud.provider.side_resources(&query)).await?;
            targets.retain(|target| target.marks == holdings.marks);
            let unlisted: Vec<SideResource> = holdings
                .side_resources
                .drain(..)
                .rev()
                .filter(|known| !targets.iter().any(|target| target.is_same(known)))
                .collect();
            let mut refusal = None;
            for target in targets.into_iter().chain(unlisted) {
                let deleted =
                    self.finish(cloud, async |state| cloud.provider.delete_side_resource(&target, state).await).await;
                if let Err(error) = absent_is_done(deleted) {
                    refusal.get_or_insert(ProviderError {
                        message: format!("cannot delete the {} {}: {error}", target.kind, target.id),
                        ..error
                    });
                    holdings.side_resources.insert(0, target);
                }
            }
            match refusal {
                None if has_settled => return Ok(()),
                None if patience != Patience::Full => return Err(unconfirmed("a key or firewall may still appear")),
                Some(error) if patience == Patience::None || !error.kind.passes() || self.clock().now() > deadline => {
                    return Err(error);
                }
                None => self.emit(Event::Waiting("a key or firewall may still appear".into())),
                Some(error) => self.emit(Event::Waiting(error.message)),
            }
            self.clock().sleep(poll.next_pause()).await;
        }
    }
}

fn absent_is_done(result: ProviderResult<()>) -> ProviderResult<()> {
    result.or_else(|error| if error.kind == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn unconfirmed(what: &str) -> ProviderError {
    ProviderError::new(ErrorKind::OutcomeUnknown, ErrorScope::Zone, what)
}
