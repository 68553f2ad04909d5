//! Making an engine, and what it was made with.

use std::collections::BTreeMap;
use std::sync::Arc;

use aloft_node::{AgentTransport, Transport};
use aloft_provider::{Clock, Provider};
use aloft_state::{ClusterName, Database};
use aloft_task::Config;

use super::parts::{EngineOptions, Parts};
use crate::error::Result;
use crate::event::{Event, about};
use crate::folders::Folders;
use crate::history::History;
use crate::settings::SshContext;

/// A method that is not async may wait for the disk, so a long-running program should prefer the
/// async form where there is one.
pub struct Engine {
    pub(super) parts: Parts,
}

impl Engine {
    /// Touches no file until one is needed.
    pub fn new(options: EngineOptions) -> Self {
        Self::assemble(
            options,
            None,
            Arc::new(AgentTransport::with_linked_agents()),
        )
    }

    /// For tests, which put their own records and nodes in the place of the real ones.
    #[doc(hidden)]
    pub fn assemble(
        options: EngineOptions,
        database: Option<Database>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self {
            parts: Parts::new(options, database, transport),
        }
    }

    /// In place of the providers that it was made with. `load` is called when a cloud is first needed.
    #[doc(hidden)]
    pub fn with_providers_on_demand(
        mut self,
        load: impl FnOnce() -> Vec<Arc<dyn Provider>> + Send + 'static,
    ) -> Self {
        self.parts.set_providers(load);
        self
    }

    /// For the user's own machine, which keeps the jobs of clusters that have ended.
    #[doc(hidden)]
    pub fn with_history(mut self) -> Self {
        self.parts.history = History::new(&self.parts.folders);
        self
    }

    /// For a controller, which keeps its work's logs itself, and whose files are copies that the
    /// user's ignore files have been applied to.
    #[doc(hidden)]
    pub fn on_controller(mut self) -> Self {
        self.parts.history = History::default();
        self.parts.local_files.are_filtered = true;
        self
    }

    /// Names the `aloft` command, by which the user's own ssh gets into pods, and the variables that
    /// it and any other proxy of ssh's are run with.
    #[doc(hidden)]
    pub fn with_ssh_context(
        mut self,
        program: String,
        variables: BTreeMap<String, String>,
    ) -> Self {
        let program = Some(program);
        self.parts.settings.ssh = Arc::new(SshContext { program, variables });
        self.parts.clouds.settings = self.parts.settings.clone();
        self
    }

    /// For a program that looks again and again with nobody asking. It does none of what a command does
    /// in passing: finishing a removal, setting a lost autostop again, or starting a controller's watcher.
    #[doc(hidden)]
    pub fn only_looking(mut self) -> Self {
        self.parts.settings.is_only_looking = true;
        self
    }

    #[doc(hidden)]
    pub fn is_only_looking(&self) -> bool {
        self.parts.settings.is_only_looking
    }

    pub fn folders(&self) -> &Folders {
        &self.parts.folders
    }

    /// Who launches.
    pub fn user(&self) -> &str {
        &self.parts.user
    }

    /// The one in [`EngineOptions`].
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.parts.wall_clock
    }

    /// The mark of everything that this installation makes.
    pub fn owner(&self) -> Result<&str> {
        Ok(self.parts.database.blocking()?.owner())
    }

    /// The settings that hold for a task with this `config` of its own.
    pub fn config(&self, of_task: &Config) -> Config {
        self.parts.settings.with_task(of_task)
    }

    /// Tells whoever listens to this engine.
    pub fn emit(&self, event: Event) {
        self.parts.reporter.emit(event);
    }

    /// Parses the name of a cluster that is to exist, and makes the events of `work` name it.
    pub(super) async fn on<T, F>(
        &self,
        name: &str,
        work: impl FnOnce(ClusterName) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let name = self.parts.clusters.parse(name).await?;
        about(&name.clone(), work(name)).await
    }
}
