//! Puts an engine together from the plugins, the user's folders and the layers of config.

use std::path::PathBuf;
use std::sync::Arc;

use aloft_access::store::Stores;
use aloft_engine::{Engine, EngineOptions, Event, Folders, Result};
use aloft_node::LocalNodes;
use aloft_plugins::{ConfigLayers, Entry, Loader, Roster};
use aloft_provider::Provider;
use aloft_task::Config;

use crate::config::{ConfigFaults, LoadedConfig};
use crate::withheld::Withheld;
use crate::{Aloft, Setup};

/// The one cloud of an engine that tests it. Its plugin need not be installed.
pub(crate) struct TestedCloud {
    pub entry: Entry,
    /// Keeps the prices of a plugin that is not the user's own out of their later plans.
    pub own_cache: Option<PathBuf>,
}

/// What an engine and its providers are both made from.
struct Basis {
    setup: Setup,
    folders: Folders,
    /// All of its layers.
    config: Config,
    faults: ConfigFaults,
    local_nodes: Arc<LocalNodes>,
}

impl Setup {
    pub(crate) fn assemble(self) -> Result<Aloft> {
        self.assemble_for(None)
    }

    pub(crate) fn assemble_for(mut self, tested: Option<TestedCloud>) -> Result<Aloft> {
        let mut folders = self.settle_folders()?;
        let mut roster = Roster::read(&self.plugins()?)?;
        let mut clouds = roster.clouds();
        if let Some(TestedCloud { entry, own_cache }) = tested {
            // The config may still name the others.
            roster.entries.retain(|it| it.info.name != entry.info.name);
            clouds = roster.clouds();
            clouds.0.insert(0, (&entry.file.manifest).into());
            roster.entries = vec![entry];
            folders.cache = own_cache.unwrap_or(folders.cache);
        }
        let loaded = LoadedConfig::read(&self, &folders, &clouds)?;
        let warnings = [roster.warnings(), loaded.warnings].concat();
        let plugins = Vec::from_iter(roster.entries.iter().map(|entry| entry.info.clone()));
        let mut basis = Basis::new(self, folders, &loaded.layers, loaded.faults);
        basis.check_endpoints(plugins.iter().map(|plugin| &plugin.name))?;
        Ok(Aloft {
            engine: basis.engine(loaded.layers, basis.providers(roster.entries)?),
            clouds,
            plugins,
            warnings,
            setup: basis.setup,
            config_faults: basis.faults,
        })
    }

    /// Reads the plugins' manifests only when a cloud is first needed.
    pub(crate) fn assemble_engine(mut self) -> Result<(Engine, ConfigFaults)> {
        let folders = self.settle_folders()?;
        let clouds = Roster::read_clouds(&self.plugins()?)?;
        let loaded = LoadedConfig::read(&self, &folders, &clouds)?;
        let mut basis = Basis::new(self, folders, &loaded.layers, loaded.faults);
        basis.check_endpoints(clouds.0.iter().map(|cloud| &cloud.name))?;
        let engine = basis.engine(loaded.layers, Vec::new());
        let faults = basis.faults.clone();
        let load = move || {
            basis.all_providers().unwrap_or_else(|error| {
                (basis.setup.events)(Event::Warning(format!("no plugin is loaded: {error}")));
                Vec::new()
            })
        };
        Ok((engine.with_providers_on_demand(load), faults))
    }

    fn settle_folders(&mut self) -> Result<Folders> {
        let folders = self.folders()?;
        self.environment.set_cache(folders.cache.clone());
        tracing::debug!(?folders, "opening");
        Ok(folders)
    }
}

impl Basis {
    fn new(setup: Setup, folders: Folders, layers: &ConfigLayers, faults: ConfigFaults) -> Self {
        let variable = |name: &str| setup.environment.var(name);
        Self {
            local_nodes: Arc::new(LocalNodes::new(folders.local_nodes(), variable)),
            config: layers.merged(),
            setup,
            folders,
            faults,
        }
    }

    fn check_endpoints<'a>(&mut self, clouds: impl Iterator<Item = &'a String>) -> Result<()> {
        let plugins = self.setup.plugins()?;
        for cloud in clouds {
            if let Err(error) = Loader::check(&plugins, cloud, &self.config.provider(cloud)) {
                self.faults.add_bad_endpoint(cloud, error);
            }
        }
        Ok(())
    }

    fn engine(&self, layers: ConfigLayers, providers: Vec<Arc<dyn Provider>>) -> Engine {
        let Self { setup, folders, .. } = self;
        let team = setup.team(&layers.files, &layers.flags, &self.faults, &folders.data);
        let mut engine = Engine::new(EngineOptions {
            providers,
            user: setup.user_name(),
            home: setup.environment.home(),
            folders: folders.clone(),
            config: layers.files,
            config_overrides: layers.flags,
            local_nodes: self.local_nodes.clone(),
            stores: self.stores(),
            clock: setup.clock.clone(),
            events: setup.events.clone(),
        });
        if let Some(team) = team {
            engine = engine.with_team(team);
        }
        setup.prepare_ssh(engine.with_history())
    }

    fn stores(&self) -> Stores {
        if self.faults.errors.is_empty() {
            Stores::new(
                Arc::new(self.setup.environment.clone()),
                self.config.stores(),
            )
        } else {
            // With a store's section lost, the usual login could go to the wrong endpoint.
            Stores::new(Arc::default(), Vec::new())
        }
    }

    fn all_providers(&self) -> Result<Vec<Arc<dyn Provider>>> {
        self.providers(Roster::read(&self.setup.plugins()?)?.entries)
    }

    fn providers(&self, entries: Vec<Entry>) -> Result<Vec<Arc<dyn Provider>>> {
        let plugins = self.setup.plugins()?;
        let loader = Loader::new(&plugins, self.local_nodes.clone());
        let mut providers = Vec::<Arc<dyn Provider>>::new();
        for Entry { mut file, .. } in entries {
            // The engine buys nothing from a cloud that is unavailable.
            if let Some(error) = self.faults.errors.first() {
                let why = format!("the config has an error: {error}");
                file.manifest.provision.unavailable = Some(why);
            }
            providers.push(match self.faults.doubt_about(&file.manifest) {
                Some(error) => Arc::new(Withheld::new(file.manifest, error)),
                None => loader.load(file, &self.config)?,
            });
        }
        Ok(providers)
    }
}
