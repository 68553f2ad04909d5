//! Reading, refreshing, stopping and removing clusters.

use aloft_node::hooks::HookEvent;
use aloft_provider::{Endpoint, PortSet};
use aloft_state::{Cluster, Control, Fields};

use super::engine::Engine;
use crate::cluster::{is_copied_controller, is_lost, stop_erases};
use crate::error::{Error, Result};
use crate::event::about;

impl Engine {
    /// As last recorded, oldest first. See [`Engine::refresh`]. A record that cannot be read is left
    /// out, with a warning.
    pub fn clusters(&self) -> Result<Vec<Cluster>> {
        let roster = self.parts.database.blocking()?.roster()?;
        Ok(self.parts.clusters.readable(roster))
    }

    /// The async form of [`Engine::clusters`].
    pub async fn load_all(&self) -> Result<Vec<Cluster>> {
        let clusters = &self.parts.clusters;
        Ok(clusters.readable(clusters.roster().await?))
    }

    /// The names of those that [`Engine::clusters`] leaves out. [`Engine::purge`] forgets one.
    pub fn unreadable_clusters(&self) -> Result<Vec<String>> {
        let roster = self.parts.database.blocking()?.roster()?;
        Ok(roster
            .unreadable
            .into_iter()
            .map(|record| record.name)
            .collect())
    }

    pub fn find(&self, name: &str) -> Result<Option<Cluster>> {
        Ok(self.parts.database.blocking()?.cluster(name)?)
    }

    /// The async form of [`Engine::find`].
    pub async fn load(&self, name: &str) -> Result<Option<Cluster>> {
        match name.parse() {
            Ok(name) => self.parts.clusters.find(&name).await,
            Err(_) => Ok(None),
        }
    }

    /// Like [`Engine::find`], but absence is an error.
    pub fn cluster(&self, name: &str) -> Result<Cluster> {
        self.find(name)?.ok_or_else(|| self.no_such_cluster(name))
    }

    pub fn no_such_cluster(&self, name: &str) -> Error {
        let store = self.parts.database.blocking().ok();
        let roster = store.and_then(|store| store.roster().ok());
        self.parts
            .clusters
            .not_among(&roster.unwrap_or_default(), name)
    }

    /// Makes one listing for each cloud and region, all at once, and finishes the teardowns that
    /// are owed. A cluster that another command is changing is left to it. Returns what could not
    /// be learnt; those records are unchanged.
    pub async fn refresh(&self, clusters: Vec<Cluster>) -> Result<Vec<Error>> {
        self.parts.refresher().refresh_all(clusters).await
    }

    /// Finishes, with hardly any waiting, the teardowns that other clusters have left on the clouds
    /// that a command has just used. `except` is a cluster that was itself dealt with a moment ago.
    pub async fn settle_debts(&self, except: Option<&str>) -> Result<()> {
        self.parts.refresher().finish_other_teardowns(except).await
    }

    /// Removes the cluster, if it is still on record. Until the cloud confirms that, this fails and
    /// the record stays, as `TERMINATING`.
    pub async fn down(&self, name: &str) -> Result<()> {
        match name.parse() {
            Ok(name) => {
                about(&name, self.parts.hooks().fire(&name, HookEvent::Down)).await;
                about(&name, self.parts.remover().down(&name)).await
            }
            Err(_) => Ok(()),
        }
    }

    /// Whether it is a controller whose machine is gone, and that may have left something.
    #[doc(hidden)]
    pub fn is_lost_controller(&self, cluster: &Cluster) -> bool {
        is_lost(cluster)
    }

    /// Removes each of those that is not inherited, with all that it had bought. Returns the
    /// removals that were not confirmed.
    #[doc(hidden)]
    pub async fn remove_lost_controllers(&self) -> Result<Vec<Error>> {
        self.parts.remover().remove_lost_controllers().await
    }

    /// Whether the record came with a copy of the state folder, whose original may be using it.
    #[doc(hidden)]
    pub fn is_inherited(&self, cluster: &Cluster) -> Result<bool> {
        Ok(self.parts.database.blocking()?.is_inherited(&cluster.id))
    }

    /// Lets a controller that was copied along with the state folder be used here. Does nothing
    /// for any other cluster.
    #[doc(hidden)]
    pub async fn adopt_controller(&self, cluster: Cluster) -> Result<()> {
        let database = self.parts.database.get().await?;
        if is_copied_controller(&self.parts.clouds, database, &cluster) {
            database.run(move |store| store.adopt(&cluster.id)).await?;
        }
        Ok(())
    }

    /// Forgets the cluster, whatever the cloud says. Returns what may be left.
    pub async fn purge(&self, name: &str) -> Result<Vec<String>> {
        self.on(name, |name| async move {
            self.parts.remover().purge(&name).await
        })
        .await
    }

    /// What stopping the cluster would erase, if anything. Fails if it cannot be stopped.
    pub fn stop_erases(&self, cluster: &Cluster) -> Result<Option<&str>> {
        stop_erases(&self.parts.clouds, cluster)
    }

    /// Succeeds only once the cloud lists every machine as stopped. Switches autostop off.
    pub async fn stop(&self, name: &str) -> Result<()> {
        self.on(name, |name| async move {
            stop_erases(&self.parts.clouds, &self.parts.clusters.get(&name).await?)?;
            self.parts.hooks().fire(&name, HookEvent::Stop).await;
            self.parts.autostopper().expect_stop(&name).await?;
            self.parts.power().stop(&name).await
        })
        .await
    }

    /// Opens those of `wanted` that are not open yet.
    pub async fn open_ports(&self, name: &str, wanted: &PortSet) -> Result<()> {
        self.on(name, |name| async move {
            let mut cluster = self.parts.clusters.lock(&name).await?;
            self.parts.ports().open(&mut cluster, wanted).await
        })
        .await
    }

    /// Where the world reaches one of the cluster's ports, or all of them. Always asks the cloud,
    /// since a restart can move them.
    pub async fn endpoints(&self, name: &str, port: Option<u16>) -> Result<Vec<Endpoint>> {
        self.on(name, |name| async move {
            let cluster = self.parts.refresher().get_up(&name).await?;
            self.parts.ports().endpoints(&cluster, port).await
        })
        .await
    }

    /// Changes what is on record about a controller. Call it before giving the controller a cloud's
    /// credential.
    pub async fn update_control(&self, name: &str, edit: impl FnOnce(&mut Control)) -> Result<()> {
        self.on(name, |name| async move {
            let mut cluster = self.parts.clusters.lock(&name).await?;
            let edit = |fields: Fields<'_>| {
                if let Some(control) = fields.control {
                    edit(control);
                }
            };
            Ok(cluster.update(edit).await?)
        })
        .await
    }
}
