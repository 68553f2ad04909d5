//! The clouds that are installed.

use std::sync::{Arc, LazyLock};

use aloft_provider::text;
use aloft_state::{Attempt, Cluster};

use super::abilities::Abilities;
use super::client::CloudClient;
use crate::error::{Error, Result};
use crate::identity::has_identity;
use crate::settings::Settings;

/// In the order that settles ties in price. They are made when one is first needed.
pub(crate) type CloudClients =
    Arc<LazyLock<Vec<CloudClient>, Box<dyn FnOnce() -> Vec<CloudClient> + Send>>>;

#[derive(Clone)]
pub(crate) struct CloudRegistry {
    pub clients: CloudClients,
    pub settings: Settings,
}

impl CloudRegistry {
    pub fn all(&self) -> impl Iterator<Item = &CloudClient> {
        self.clients.iter()
    }

    /// Those that the config allows and that have credentials.
    pub fn enabled(&self) -> Vec<&CloudClient> {
        let config = self.settings.without_task();
        self.all()
            .filter(|cloud| config.allows_cloud(cloud.name()) && cloud.provider.has_credentials())
            .collect()
    }

    /// Those on which something of aloft's may be.
    pub fn searchable(&self) -> Vec<&CloudClient> {
        let mut enabled = self.enabled();
        enabled.retain(|cloud| cloud.manifest().provision.unavailable.is_none());
        enabled
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.enabled().iter().any(|cloud| cloud.name() == name)
    }

    /// Whether any is enabled that a task need not name.
    pub fn has_default(&self) -> bool {
        self.enabled()
            .iter()
            .any(|cloud| !cloud.manifest().only_when_named)
    }

    /// By its name, or by an alias.
    pub fn get(&self, name: &str) -> Result<&CloudClient> {
        let found = self.all().find(|cloud| cloud.manifest().is_called(name));
        found.ok_or_else(|| self.no_such_plugin(name))
    }

    pub fn of(&self, cluster: &Cluster) -> Result<&CloudClient> {
        self.get(&current_attempt(cluster)?.holdings.cloud)
    }

    pub fn abilities<'a>(&'a self, cluster: &'a Cluster) -> Result<Abilities<'a>> {
        let manifest = self.of(cluster)?.manifest();
        Ok(Abilities::of_attempt(manifest, current_attempt(cluster)?))
    }

    /// Whether the cluster's machines were bought with an identity.
    pub fn has_identity(&self, cluster: &Cluster) -> Result<bool> {
        let manifest = self.of(cluster)?.manifest();
        let order = &current_attempt(cluster)?.order;
        Ok(has_identity(order, manifest, &self.settings.without_task()))
    }

    fn no_such_plugin(&self, name: &str) -> Error {
        let installed = || self.all().map(CloudClient::name);
        let hint = text::did_you_mean(name, installed())
            .unwrap_or_else(|| format!("the installed ones are {}", text::list(installed(), 20)));
        Error::invalid(
            format!("no plugin is named `{}`", text::printable(name)),
            hint,
        )
        .and_hint(&text::how_to_get_plugin(name))
    }
}

/// Fails for a cluster that is marked for teardown.
pub(crate) fn current_attempt(cluster: &Cluster) -> Result<&Attempt> {
    cluster
        .current
        .as_ref()
        .ok_or_else(|| Error::being_removed(&cluster.name))
}
