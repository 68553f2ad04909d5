//! Finding a cluster by its name, and taking its lock.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aloft_base::Backoff;
use aloft_provider::{Marks, SteadyClock, text};
use aloft_state::{
    Cluster, ClusterLock, ClusterName, Entry, LimitNotes, LockedCluster, OpenAttempt, Roster, Store,
};

use super::claim::note_entry;
use crate::cloud::CloudClients;
use crate::database::LazyDatabase;
use crate::error::{Error, ErrorCase, ErrorKind, Result};
use crate::report::Reporter;
use crate::team::unpushed;

const LOCK_POLL: Backoff = Backoff::polling(Duration::from_millis(2), Duration::from_millis(50));
const UNPUSHED: &str =
    "it is on record only on this computer; `aloft state push` moves it to the team's database";

#[derive(Clone)]
pub(crate) struct Clusters {
    pub database: LazyDatabase,
    pub clock: Arc<SteadyClock>,
    pub reporter: Reporter,
    /// The ids of the unreadable records that the user has been told of.
    pub reported: Arc<Mutex<HashSet<String>>>,
    pub clouds: CloudClients,
    /// See [`Self::drop_files_of_ended`], which a process does once.
    pub has_dropped_ended: Arc<AtomicBool>,
}

impl Clusters {
    pub async fn roster(&self) -> Result<Roster> {
        Ok(self.database.get().await?.run(Store::roster).await?)
    }

    /// A record that cannot be read holds up no other, and is never passed over in silence.
    pub fn readable(&self, roster: Roster) -> Vec<Cluster> {
        for record in roster.unreadable {
            let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
            let is_news = reported.insert(record.id.clone());
            drop(reported);
            if is_news {
                self.reporter.warn(format!("{record}; {}", record.hint()));
            }
        }
        roster.clusters
    }

    pub async fn find(&self, name: &ClusterName) -> Result<Option<Cluster>> {
        let name = name.clone();
        let database = self.database.get().await?;
        Ok(database
            .run(move |store| store.cluster(name.as_str()))
            .await?)
    }

    pub async fn limits(&self, name: &str) -> Result<Option<LimitNotes>> {
        let name = name.to_owned();
        Ok(self
            .database
            .get()
            .await?
            .run(move |store| store.limits(&name))
            .await?)
    }

    pub async fn all_limits(&self) -> Result<BTreeMap<String, LimitNotes>> {
        Ok(self.database.get().await?.run(Store::all_limits).await?)
    }

    /// By autostop, or by a limit. A record that cannot be read has none.
    pub async fn ends_itself(&self, cluster: &Cluster) -> bool {
        cluster.autostop.is_some()
            || matches!(self.limits(&cluster.name).await, Ok(Some(it)) if it.on_head.is_some())
    }

    pub async fn has_hooks(&self, name: &ClusterName) -> Result<bool> {
        let name = name.clone();
        Ok(self
            .database
            .get()
            .await?
            .run(move |store| store.has_hooks(name.as_str()))
            .await?)
    }

    /// Like [`Self::find`], but absence is an error.
    pub async fn get(&self, name: &ClusterName) -> Result<Cluster> {
        match self.find(name).await? {
            Some(cluster) => Ok(cluster),
            None => Err(self.no_such(name.as_str()).await),
        }
    }

    /// For a cluster that is to exist already. No cluster can have a name that does not parse.
    pub async fn parse(&self, name: &str) -> Result<ClusterName> {
        match name.parse() {
            Ok(name) => Ok(name),
            Err(_) => Err(self.no_such(name).await),
        }
    }

    pub async fn no_such(&self, name: &str) -> Error {
        self.not_among(&self.roster().await.unwrap_or_default(), name)
    }

    pub fn not_among(&self, roster: &Roster, name: &str) -> Error {
        if let Some(record) = roster.unreadable.iter().find(|record| record.name == name) {
            return Error::new(ErrorKind::Local, record.to_string(), record.hint());
        }
        let known = roster.clusters.iter().map(|cluster| cluster.name.as_str());
        let hint = match self.is_unpushed(name) {
            true => Some(UNPUSHED.into()),
            false => text::did_you_mean(name, known),
        };
        Error::invalid(
            format!("no cluster is named `{}`", text::printable(name)),
            hint.unwrap_or_else(|| "`aloft status` lists them".into()),
        )
        .in_case(ErrorCase::NoSuchCluster)
    }

    fn is_unpushed(&self, name: &str) -> bool {
        let own_records = || unpushed(&self.reporter.folders).unwrap_or_default();
        self.database.is_teams() && own_records().iter().any(|own| own == name)
    }

    /// None while another command has it.
    pub async fn try_lock(&self, name: &ClusterName) -> Result<Option<ClusterLock>> {
        Ok(ClusterLock::try_take(self.database.get().await?, name, &self.clock).await?)
    }

    /// Waits for as long as another command has it.
    pub async fn lock_name(&self, name: &ClusterName) -> Result<ClusterLock> {
        if let Some(lock) = self.try_lock(name).await? {
            return Ok(lock);
        }
        self.reporter
            .step(format!("Waiting for another command to finish with {name}"));
        self.lock_quietly(name).await
    }

    /// [`Self::lock_name`], for a lock that is never held for long.
    pub async fn lock_quietly(&self, name: &ClusterName) -> Result<ClusterLock> {
        let mut poll = LOCK_POLL;
        loop {
            if let Some(lock) = self.try_lock(name).await? {
                return Ok(lock);
            }
            // The other command takes real time, whatever clock this one has.
            tokio::time::sleep(poll.next_pause()).await;
        }
    }

    /// What is under the name once no other command is changing it.
    pub async fn entry(&self, name: &ClusterName) -> Result<Entry> {
        let entry = self.lock_name(name).await?.load().await?;
        if let Entry::Present(cluster) = &entry {
            self.require_within_sight(cluster).await?;
        }
        note_entry(self.database.get().await?.blocking(), name, &entry);
        Ok(entry)
    }

    /// Like [`Self::entry`], but absence is an error.
    pub async fn lock(&self, name: &ClusterName) -> Result<LockedCluster> {
        // A mistyped name leaves no lock behind.
        self.get(name).await?;
        match self.entry(name).await? {
            Entry::Present(cluster) => Ok(*cluster),
            Entry::Vacant(_) => Err(self.no_such(name.as_str()).await),
        }
    }

    /// Locks a cluster that was read earlier. Fails if its name has since passed to other machines.
    pub async fn lock_same(&self, seen: &Cluster) -> Result<LockedCluster> {
        let cluster = self.lock(&seen.name.parse()?).await?;
        if marks_of(&cluster) == marks_of(seen) {
            return Ok(cluster);
        }
        Err(Error::new(
            ErrorKind::Cloud,
            format!("another command has removed or replaced {}", seen.name),
            "`aloft status` shows what there is now",
        ))
    }
}

/// These tell a cluster's machines from any that had its name before, or will have it later.
pub(crate) fn marks_of(cluster: &Cluster) -> Option<&Marks> {
    Some(&cluster.current.as_ref()?.holdings.marks)
}

/// Fails for a cluster that is marked for teardown.
pub(crate) fn open_attempt(cluster: &mut LockedCluster) -> Result<OpenAttempt<'_>> {
    let removed = Error::being_removed(&cluster.name);
    cluster.attempt().ok_or(removed)
}
