//! Brings records into line with the clouds.

use std::collections::BTreeMap;
use std::sync::Arc;

use aloft_provider::listed_hosts::has_guests;
use aloft_provider::{Host, Machine, MachineState, ProviderResult, Query, feature};
use aloft_state::{
    Attempt, Cluster, ClusterName, Entry, Fields, LockedCluster, Status, Transition,
};
use futures::future::join_all;
use futures::{StreamExt, stream};

use super::adoption::require_keys;
use super::controlled::refuse_copied_controller;
use super::hosts::{ssh_files, write_ssh_config};
use super::records::Clusters;
use super::removal::Remover;
use super::status::judge;
use crate::cloud::{
    CloudClient, CloudRegistry, MachineList, Wait, current_attempt, doubt_lost_request,
    outwait_create,
};
use crate::error::{Error, ErrorCase, ErrorKind, Result};
use crate::event::about;
use crate::folders::Folders;
use crate::report::Reporter;
use crate::sighting::note_gap;

/// Each holds a lock, and so an open file.
const CLUSTERS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Refresher {
    pub clusters: Clusters,
    pub clouds: CloudRegistry,
    pub remover: Remover,
    pub folders: Arc<Folders>,
    pub reporter: Reporter,
    /// It leaves the teardowns that are owed to the next command.
    pub is_only_looking: bool,
}

/// The clusters that one listing covers.
struct Group<'a> {
    cloud: &'a CloudClient,
    scope: Option<String>,
    /// A copy of a state folder has clusters of two owners.
    owner: String,
    clusters: Vec<Cluster>,
}

impl Refresher {
    /// Returns what could not be learnt; those records are unchanged.
    pub async fn refresh_all(&self, clusters: Vec<Cluster>) -> Result<Vec<Error>> {
        let mut failures = Vec::new();
        let mut groups = BTreeMap::new();
        let mut being_removed = Vec::new();
        self.clusters.drop_files_of_ended().await?;
        for cluster in self.clusters.within_sight(clusters).await? {
            let Some(attempt) = &cluster.current else {
                being_removed.push(cluster);
                continue;
            };
            match self.clouds.get(&attempt.holdings.cloud) {
                Ok(cloud) => {
                    let scope = cloud.scope(&attempt.holdings.region);
                    let owner = attempt.holdings.marks.owner.clone();
                    let group = groups
                        .entry((cloud.name(), scope.clone(), owner.clone()))
                        .or_insert(Group {
                            cloud,
                            scope,
                            owner,
                            clusters: Vec::new(),
                        });
                    group.clusters.push(cluster);
                }
                Err(error) => failures.push(error.within(&cluster.name)),
            }
        }

        let lists = join_all(groups.values().map(|group| self.list_group(group))).await;
        let mut work = Vec::new();
        for (group, list) in groups.values().zip(&lists) {
            match list {
                Ok(list) => work.extend(
                    group
                        .clusters
                        .iter()
                        .map(|seen| self.refresh_if_free(seen, Some(list))),
                ),
                Err(error) => failures.push(error.clone()),
            }
        }
        work.extend(
            being_removed
                .iter()
                .map(|seen| self.refresh_if_free(seen, None)),
        );
        let outcomes: Vec<_> = stream::iter(work)
            .buffer_unordered(CLUSTERS_AT_ONCE)
            .collect()
            .await;
        failures.extend(outcomes.into_iter().filter_map(Result::err));
        Ok(failures)
    }

    /// Finishes, with hardly any waiting, the teardowns that other clusters have left on the clouds
    /// that this process has used.
    pub async fn finish_other_teardowns(&self, except: Option<&str>) -> Result<()> {
        let was_used = |attempt: &Attempt| {
            let cloud = self.clouds.get(&attempt.holdings.cloud);
            cloud.is_ok_and(CloudClient::was_used)
        };
        let mut clusters = self.clusters.roster().await?.clusters;
        clusters.retain(|cluster| {
            // One that removes itself may be gone by now, and have left its side resources.
            let removes_itself = cluster
                .autostop
                .as_ref()
                .is_some_and(|autostop| autostop.down);
            let may_be_gone = removes_itself && cluster.current.iter().any(was_used);
            let is_owed = cluster.owed.iter().any(was_used);
            (is_owed || may_be_gone) && Some(cluster.name.as_str()) != except
        });
        self.refresh_all(clusters).await.map(drop)
    }

    /// The record may end.
    pub async fn refresh(&self, mut cluster: LockedCluster) -> Result<Entry> {
        self.update(&mut cluster).await?;
        self.remover.keep_or_forget(cluster).await
    }

    /// Asks the cloud, and sets the status from its answer. The record stays, if only as a shell.
    pub async fn update(&self, cluster: &mut LockedCluster) -> Result<()> {
        if let Some(attempt) = &cluster.current {
            let cloud = self.clouds.of(cluster)?;
            let list = cloud.machines(cloud.query(&attempt.holdings)).await;
            let list = list.map_err(|error| cloud.error(error))?;
            let listed = with_listing(cloud, attempt, &list).await;
            self.record(cluster, listed.map_err(|error| cloud.error(error))?)
                .await?;
        }
        if cluster.current.is_none() {
            self.try_teardowns(cluster).await;
        }
        Ok(())
    }

    /// Locks and refreshes a cluster. Fails unless it still has its machines.
    pub async fn lock_existing(&self, name: &ClusterName) -> Result<LockedCluster> {
        self.refresh_existing(self.clusters.lock(name).await?).await
    }

    pub async fn refresh_existing(&self, cluster: LockedCluster) -> Result<LockedCluster> {
        let name = cluster.name().clone();
        let Entry::Present(cluster) = self.refresh(cluster).await? else {
            return Err(Error::new(
                ErrorKind::Cloud,
                format!("{name} no longer exists"),
                "its record is removed; launch it anew",
            ));
        };
        current_attempt(&cluster)?;
        Ok(*cluster)
    }

    /// The cluster, which is up. The cloud is asked only if the record says otherwise.
    pub async fn get_up(&self, name: &ClusterName) -> Result<Cluster> {
        self.ensure_up(self.clusters.get(name).await?).await
    }

    /// [`Self::get_up`], for a record that has been read already.
    pub async fn ensure_up(&self, cluster: Cluster) -> Result<Cluster> {
        refuse_copied_controller(&self.clouds, self.clusters.database.get().await?, &cluster)?;
        self.clusters.require_within_sight(&cluster).await?;
        self.clusters.fetch_files(&cluster).await?;
        if cluster.status == Status::Up {
            return Ok(cluster);
        }
        self.confirm_up(&cluster.name.parse()?).await
    }

    /// The cluster, which the cloud has just said is up.
    pub async fn confirm_up(&self, name: &ClusterName) -> Result<Cluster> {
        let cluster = self.lock_existing(name).await?;
        if cluster.status == Status::Up {
            return Ok(cluster.clone());
        }
        let hint = if !cluster.has_been_up {
            format!("launch it again to go on, or run `aloft down {name}`")
        } else if self.is_beyond_starting(&cluster) {
            format!("run `aloft down {name}`, and launch it anew")
        } else {
            format!("`aloft start {name}` starts it, and `aloft down {name}` removes it")
        };
        let mut message = format!("{name} is {}", cluster.status.name());
        if let Some(note) = &cluster.note {
            message += &format!(": {note}");
        }
        Err(Error::invalid(message, hint).in_case(ErrorCase::ClusterNotUp))
    }

    /// Whether it has lost a machine, or an allocation that has ended for good.
    fn is_beyond_starting(&self, cluster: &Cluster) -> bool {
        let Some((attempt, cloud)) = cluster.current.as_ref().zip(self.clouds.of(cluster).ok())
        else {
            return false;
        };
        let manifest = cloud.manifest();
        let machines = &attempt.holdings.machines;
        let has_failed = machines.iter().any(|it| it.state == MachineState::Failed);
        machines.len() < attempt.order.num_nodes as usize
            || (has_failed && has_guests(manifest) && !manifest.has(feature::STOP))
    }

    async fn list_group(&self, group: &Group<'_>) -> Result<MachineList> {
        let query = Query {
            region: group.scope.clone(),
            owner: Some(group.owner.clone()),
            ..Query::default()
        };
        let list = group.cloud.machines(query).await;
        list.map_err(|error| group.cloud.error(error))
    }

    /// A cluster that another command is changing is left to it.
    async fn refresh_if_free(&self, seen: &Cluster, list: Option<&MachineList>) -> Result<()> {
        let name = seen.name.parse()?;
        let Some(lock) = self.clusters.try_lock(&name).await? else {
            return Ok(());
        };
        match lock.load().await? {
            // The listing says nothing of a record that has changed since before it was made.
            Entry::Present(cluster)
                if cluster.id == seen.id && cluster.revision == seen.revision =>
            {
                about(&name, self.refresh_from(*cluster, list)).await
            }
            _ => Ok(()),
        }
    }

    async fn refresh_from(
        &self,
        mut cluster: LockedCluster,
        list: Option<&MachineList>,
    ) -> Result<()> {
        if let Some((attempt, list)) = cluster.current.as_ref().zip(list) {
            let cloud = self.clouds.of(&cluster)?;
            let listed = with_listing(cloud, attempt, list).await;
            let listed = listed.map_err(|error| cloud.error(error).within(&cluster.name))?;
            self.record(&mut cluster, listed).await?;
        }
        self.try_teardowns(&mut cluster).await;
        self.remover.keep_or_forget(cluster).await.map(drop)
    }

    /// What is not confirmed gone stays on record, which is all that a reader needs to know.
    async fn try_teardowns(&self, cluster: &mut LockedCluster) {
        if self.is_only_looking {
            return;
        }
        if let Err(error) = self.remover.finish_teardowns(cluster, Wait::Briefly).await {
            tracing::debug!("a teardown is still owed: {error}");
        }
    }

    /// `listed` is the current attempt, as the cloud has it now.
    async fn record(&self, cluster: &mut LockedCluster, listed: Attempt) -> Result<()> {
        let store = self.clusters.database.get().await?.blocking();
        let transition = judge(cluster, &listed, store.is_inherited(&cluster.id));
        self.note_sighting(cluster, &listed).await;
        if matches!(transition, Transition::Teardown(_)) {
            self.warn_if_unexpected(cluster, &listed);
        } else if has_moved(current_attempt(cluster)?, &listed) {
            // The cloud has confirmed a restart, so a new host key is to be expected.
            self.clusters.reset_files(cluster).await;
        }
        let is_reachable = listed.holdings.machines.iter().all(Machine::is_reachable);
        let replace = |fields: Fields<'_>| {
            // A teardown has moved it among those that are owed.
            if let Some(attempt) = fields.current.or(fields.owed.last_mut()) {
                *attempt = listed;
            }
        };
        cluster.apply_with(transition, replace).await?;
        if cluster.status != Status::Up || !is_reachable || require_keys(cluster).is_err() {
            return Ok(());
        }
        self.clusters.fetch_files(cluster).await?;
        if !ssh_files(&self.folders, cluster).config().exists() {
            let written = write_ssh_config(&self.folders, cluster);
            written.map_err(|error| Error::of_node(&cluster.name, error))?;
        }
        Ok(())
    }

    /// Keeps what is known of when machines that nobody has ended here stopped billing.
    async fn note_sighting(&self, cluster: &LockedCluster, listed: &Attempt) {
        let billed = cluster.current.as_ref().map(Attempt::bill);
        if billed.is_some_and(|billed| listed.bill().is_less_than(&billed)) {
            let now = self.clusters.clock.read().wall;
            let noting = async {
                note_gap(
                    self.clusters.database.get().await?,
                    &self.folders,
                    cluster,
                    now,
                )
                .await
            };
            if let Err(error) = noting.await {
                tracing::warn!("cannot note when the machines were last seen: {error}");
            }
        }
        if listed.may_bill() {
            self.reporter.seen_running(cluster);
        }
    }

    fn warn_if_unexpected(&self, cluster: &LockedCluster, gone: &Attempt) {
        if !cluster.has_been_up || cluster.autostop.is_some() {
            return;
        }
        let on_head = cluster.enforced_limits().and_then(|it| it.on_head);
        let cause = match (on_head.is_some_and(|it| it.removes), gone.order.spot) {
            (true, true) => "removed by a limit, or preempted",
            (true, false) => "removed by a limit, or outside aloft",
            (false, true) => "preempted",
            (false, false) => "deleted outside aloft",
        };
        let cloud = &gone.holdings.cloud;
        self.reporter.warn(format!(
            "{} is gone from {cloud}: it was {cause}",
            cluster.name
        ));
    }
}

/// A copy of the attempt that has taken the listing in.
async fn with_listing(
    cloud: &CloudClient,
    attempt: &Attempt,
    list: &MachineList,
) -> ProviderResult<Attempt> {
    let mut attempt = attempt.clone();
    doubt_lost_request(cloud, &mut attempt);
    outwait_create(cloud, &mut attempt);
    if list.misses_any(&attempt.holdings) {
        // Pages can shift under a listing, and giving a machine up is final, so it takes a second.
        cloud.list(&mut attempt.holdings).await?;
    } else {
        list.apply_to(&mut attempt.holdings)?;
    }
    Ok(attempt)
}

/// Whether all of its machines are there, and not at the addresses that they had.
fn has_moved(before: &Attempt, now: &Attempt) -> bool {
    fn reachable(attempt: &Attempt) -> Vec<&[Host]> {
        let machines = attempt
            .holdings
            .machines
            .iter()
            .filter(|machine| machine.is_reachable());
        machines.map(|machine| &*machine.hosts).collect()
    }
    now.holdings.machines.len() == now.order.num_nodes as usize
        && reachable(now) != reachable(before)
}
