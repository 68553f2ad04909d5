//! Stopping a cluster, and starting the same machines again.

use std::time::Duration;

use aloft_provider::{ErrorKind as Kind, Machine, MachineState, Manifest, ProviderResult, feature};
use aloft_state::{Attempt, Cluster, Status};
use aloft_task::Autostop;
use futures::future::join_all;

use super::buy::current;
use super::retry::{Poll, timed_out};
use crate::engine::Cloud;
use crate::error::Setback;
use crate::{Engine, Error, ErrorKind, Event, Result};

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StartOptions {
    pub autostop: Option<Autostop>,
    /// See [`crate::LaunchOptions::send_key`].
    pub send_key: bool,
    pub retry_until_up: bool,
    /// Accepts new host keys even from machines that were never seen to stop.
    pub trust_new_keys: bool,
}

/// Why machines of this kind cannot be stopped, if they cannot.
pub(crate) fn why_unstoppable(manifest: &Manifest, spot: bool, lacks: &[String]) -> Option<String> {
    let has = |name: &str| manifest.has(name) && lacks.iter().all(|lacked| lacked != name);
    match (has(feature::STOP), !spot || has(feature::SPOT_STOP)) {
        (false, _) => Some(format!(
            "{} cannot stop {} machines",
            manifest.name,
            if manifest.has(feature::STOP) { "such" } else { "its" }
        )),
        (_, false) => Some(format!("{} cannot stop spot machines", manifest.name)),
        _ => None,
    }
}

/// Pauses between rounds of `--retry-until-up`.
pub(crate) fn waits() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_WAIT), |wait| Some((*wait * 2).min(LONGEST_WAIT)))
}

impl Engine {
    /// What stopping the cluster would erase, if anything. Fails if it cannot be stopped.
    pub fn stop_erases(&self, cluster: &Cluster) -> Result<Option<&str>> {
        let Attempt { holdings, order, lacks, .. } = self.attempt_of(cluster)?;
        let manifest = self.manifest(&holdings.cloud)?;
        match why_unstoppable(manifest, order.spot, lacks) {
            Some(why) => Err(Error::unsupported(
                format!("cannot stop {}: {why}", cluster.name),
                format!("`aloft down {}` removes it", cluster.name),
            )),
            None => Ok(manifest.stop_erases.as_deref()),
        }
    }

    /// Succeeds only once the cloud lists every machine as stopped. Switches autostop off.
    pub async fn stop(&self, name: &str) -> Result<()> {
        let (_lock, mut cluster) = self.lock_cluster(name).await?;
        self.stop_erases(&cluster)?;
        let cloud = self.cloud_of(&cluster)?;
        self.noted_step(&cluster, format!("Stopping {name}"));
        self.refresh_existing(&mut cluster).await?;
        // Having been stopped on purpose, it has a disk that failover must not discard.
        (cluster.status, cluster.note, cluster.autostop, cluster.has_been_up) =
            (Status::Init, Some("it is being stopped".into()), None, true);
        self.save(&mut cluster)?;
        let stopped = self.stop_machines(cloud, current(&mut cluster)).await;
        self.ssh(&cluster).reset().await;
        (cluster.status, cluster.note) = match &stopped {
            Ok(()) => (Status::Stopped, None),
            Err(error) => (Status::Init, Some(format!("stopping it failed: {error}"))),
        };
        self.save(&mut cluster)?;
        stopped.map_err(|error| Error::of_cloud(cloud.name(), error).within(&format!("{name} may still be running")))
    }

    /// Restarts the same machines where they are, with no failover and no setup.
    pub async fn start(&self, name: &str, options: StartOptions) -> Result<()> {
        let StartOptions { autostop, send_key, retry_until_up, trust_new_keys } = options;
        let (_lock, mut cluster) = self.lock_cluster(name).await?;
        self.check_autostop(&cluster, autostop.as_ref(), send_key)?;
        self.refresh_existing(&mut cluster).await?;
        if trust_new_keys {
            self.ssh(&cluster).reset().await;
        }
        let was_up = cluster.status == Status::Up;
        if !was_up {
            self.power_on(&mut cluster, retry_until_up).await?;
        }
        let mut nodes = self.await_nodes(&mut cluster).await.map_err(|setback| setback.into_error(name))?;
        self.mark_up(&mut cluster)?;
        if autostop.is_some() || !was_up {
            self.arm(&mut cluster, &mut nodes, autostop, send_key).await?;
        }
        Ok(())
    }

    /// [`Engine::start`] without the contact with the nodes.
    pub async fn start_machines(&self, name: &str) -> Result<()> {
        let (_lock, mut cluster) = self.lock_cluster(name).await?;
        self.refresh_existing(&mut cluster).await?;
        self.power_on(&mut cluster, false).await?;
        self.mark_up(&mut cluster)
    }

    pub(crate) fn mark_up(&self, cluster: &mut Cluster) -> Result<()> {
        (cluster.status, cluster.note, cluster.has_been_up) = (Status::Up, None, true);
        self.save(cluster)
    }

    /// Whatever goes wrong, the machines and the record stay. The cluster was refreshed just before.
    pub(crate) async fn power_on(&self, cluster: &mut Cluster, retry_until_up: bool) -> Result<()> {
        let (cloud, name) = (self.cloud_of(cluster)?, cluster.name.clone());
        let Attempt { holdings, order, .. } = current(cluster);
        if holdings.machines.len() < order.num_nodes as usize {
            let message = format!("{name} has only {} of its {} machines", holdings.machines.len(), order.num_nodes);
            return Err(Error::new(ErrorKind::Cloud, message, format!("run `aloft down {name}`, and launch it anew")));
        }
        if cluster.autostop.take().is_some() {
            self.warn(format!("starting {name} switches its earlier autostop off"));
        }
        for wait in waits() {
            self.noted_step(cluster, format!("Starting {name}"));
            let error = match self.start_once(cloud, cluster).await {
                Ok(()) => break,
                Err(Setback::Own(error)) => return Err(error),
                Err(Setback::Cloud(error)) => error,
            };
            // Half a cluster is of no use, and bills.
            let is_off = !error.kind.passes() && self.stop_machines(cloud, current(cluster)).await.is_ok();
            (cluster.status, cluster.note) = if is_off {
                (Status::Stopped, None)
            } else {
                (Status::Init, Some(format!("starting it failed: {error}")))
            };
            self.save(cluster)?;
            if !retry_until_up || !(matches!(error.kind, Kind::NoCapacity | Kind::Quota) || error.kind.passes()) {
                return Err(Error::of_cloud(cloud.name(), error)
                    .within(&format!("cannot start {name}"))
                    .and_hint("the cluster and its disks are kept"));
            }
            self.emit(Event::Waiting(format!("{error}; trying again in {} s", wait.as_secs())));
            self.clock().sleep(wait).await;
        }
        Ok(())
    }

    async fn start_once(&self, cloud: &Cloud, cluster: &mut Cluster) -> std::result::Result<(), Setback> {
        self.await_machines(cloud, current(cluster), "the machine did not finish stopping", |machine| {
            machine.state != MachineState::Stopping
        })
        .await?;
        let mut stopped = Vec::new();
        // One that is off and still bills is listed as failed. The cloud knows whether it can start.
        let is_off = |machine: &&mut Machine| matches!(machine.state, MachineState::Stopped | MachineState::Failed);
        for machine in current(cluster).holdings.machines.iter_mut().filter(is_off) {
            machine.state = MachineState::Starting;
            stopped.push(machine.reference());
        }
        (cluster.status, cluster.note) = (Status::Init, Some("it is being started".into()));
        self.save(cluster)?;
        if !stopped.is_empty() {
            self.ssh(cluster).reset().await;
        }
        let started = join_all(
            stopped
                .iter()
                .map(|machine| self.finish(cloud, async move |state| cloud.provider.start(machine, state).await)),
        )
        .await;
        started.into_iter().collect::<ProviderResult<()>>()?;
        self.await_running(cloud, cluster).await
    }

    async fn stop_machines(&self, cloud: &Cloud, attempt: &mut Attempt) -> ProviderResult<()> {
        self.list(cloud, &mut attempt.holdings).await?;
        let is_on = |machine: &&Machine| !matches!(machine.state, MachineState::Stopping | MachineState::Stopped);
        let running: Vec<_> = attempt.holdings.machines.iter().filter(is_on).map(Machine::reference).collect();
        let asked = join_all(
            running
                .iter()
                .map(|machine| self.finish(cloud, async move |state| cloud.provider.stop(machine, state).await)),
        )
        .await;
        asked.into_iter().collect::<ProviderResult<()>>()?;
        self.await_machines(cloud, attempt, "the machine did not stop", |machine| {
            machine.state == MachineState::Stopped
        })
        .await
    }

    /// Lists until every machine `is_ready`.
    async fn await_machines(
        &self,
        cloud: &Cloud,
        attempt: &mut Attempt,
        failure: &str,
        is_ready: impl Fn(&Machine) -> bool,
    ) -> ProviderResult<()> {
        let (deadline, mut poll) = (self.clock().after(cloud.boot_time()), Poll::new(cloud));
        while !attempt.holdings.machines.iter().all(&is_ready)
            || !attempt.holdings.unlisted.is_empty()
            || !attempt.holdings.doubted.is_empty()
        {
            if self.clock().now() >= deadline {
                return Err(timed_out(failure, cloud.boot_time()));
            }
            self.clock().sleep(poll.next_pause()).await;
            self.list(cloud, &mut attempt.holdings).await?;
        }
        Ok(())
    }

    /// Like `refresh_locked`, but a cluster that has gone is an error.
    pub(crate) async fn refresh_existing(&self, cluster: &mut Cluster) -> Result<()> {
        if self.refresh_locked(cluster).await? {
            return self.attempt_of(cluster).map(drop);
        }
        Err(Error::new(
            ErrorKind::Cloud,
            format!("{} no longer exists", cluster.name),
            "its record is removed; launch it anew",
        ))
    }

    pub(crate) fn attempt_of<'a>(&self, cluster: &'a Cluster) -> Result<&'a Attempt> {
        let name = &cluster.name;
        cluster.current.as_ref().ok_or_else(|| {
            Error::invalid(format!("{name} is being removed"), format!("`aloft down {name}` finishes that"))
        })
    }

    pub(crate) fn cloud_of(&self, cluster: &Cluster) -> Result<&Cloud> {
        self.cloud(&self.attempt_of(cluster)?.holdings.cloud)
    }
}
