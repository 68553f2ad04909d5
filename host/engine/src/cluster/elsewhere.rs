//! Whose a team's cluster is, and where. One whose nodes are on another computer would seem gone.

use aloft_provider::manifest::Grant;
use aloft_state::{Cluster, Launcher};

use super::records::Clusters;
use crate::error::{Error, Result};

impl Clusters {
    /// Those that this computer can judge.
    pub async fn within_sight(&self, clusters: Vec<Cluster>) -> Result<Vec<Cluster>> {
        let mut in_sight = Vec::new();
        for cluster in clusters {
            if self.home_elsewhere(&cluster).await?.is_none() {
                in_sight.push(cluster);
            }
        }
        Ok(in_sight)
    }

    pub async fn require_within_sight(&self, cluster: &Cluster) -> Result<()> {
        let Some(Launcher { user, computer, .. }) = self.home_elsewhere(cluster).await? else {
            return Ok(());
        };
        let name = &cluster.name;
        Err(Error::invalid(
            format!("{name} runs on {user}'s computer {computer}, and can be used only from there"),
            format!(
                "if that computer or its state folder is gone, `aloft down --purge {name}` forgets it"
            ),
        ))
    }

    pub async fn is_teammates(&self, cluster: &Cluster) -> Result<bool> {
        let Some(team) = self.team().await? else {
            return Ok(false);
        };
        let launcher = team.document::<Launcher>(&cluster.id).await?;
        Ok(launcher
            .zip(team.blocking().member())
            .is_some_and(|(it, me)| it.user != me.user))
    }

    /// Who has it, if it is out of sight.
    pub async fn home_elsewhere(&self, cluster: &Cluster) -> Result<Option<Launcher>> {
        let is_local = |name: &str| {
            let cloud = self.clouds.iter().find(|cloud| cloud.name() == name);
            cloud.is_some_and(|it| it.manifest().grants.contains(&Grant::ThisMachine))
        };
        if !cluster.attempts().any(|it| is_local(&it.holdings.cloud)) {
            return Ok(None);
        }
        let Some(team) = self.team().await? else {
            return Ok(None);
        };
        let launcher: Launcher = team.document(&cluster.id).await?.unwrap_or_default();
        let is_here = team
            .blocking()
            .member()
            .is_some_and(|me| me.is_at_same_home(&launcher));
        Ok((!is_here).then_some(launcher))
    }
}
