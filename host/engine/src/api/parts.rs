//! Puts the engine's parts together. Each is given only the parts that it needs.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use aloft_node::{LocalNodes, Transport};
use aloft_provider::{Clock, Provider, SteadyClock};
use aloft_state::Database;
use aloft_task::Config;

use crate::buckets::{BucketFinder, BucketKeeper};
use crate::budget::Budgeter;
use crate::catalogs::Catalogs;
use crate::cloud::{CloudClient, CloudClients, CloudRegistry};
use crate::cluster::{Adopter, Clusters, Ports, Power, Refresher, Remover};
use crate::database::LazyDatabase;
use crate::event::Events;
use crate::folders::Folders;
use crate::history::History;
use crate::launch::{AttemptMaker, Launcher, Preflight, Provisioner, Restarter};
use crate::limits::Limiter;
use crate::logins::LoginFinder;
use crate::nodes::{Autostopper, Connector, Containers, FileSender, Hooks, Readiness};
use crate::planning::Planning;
use crate::report::Reporter;
use crate::runner::{AgentRunner, Deployer, RayJobRunner, Runners};
use crate::settings::Settings;
use crate::uploads::LocalFiles;
use crate::volumes::{VolumeAttacher, VolumeFinder, VolumeKeeper};

pub struct EngineOptions {
    pub folders: Folders,
    /// The layers below a task's own `config`.
    pub config: Config,
    /// The layer above it.
    pub config_overrides: Config,
    /// In the order that settles ties in price.
    pub providers: Vec<Arc<dyn Provider>>,
    pub local_nodes: Arc<LocalNodes>,
    pub stores: aloft_access::store::Stores,
    /// What `~` means in a path on this machine.
    pub home: Option<PathBuf>,
    /// For `SKYPILOT_USER`.
    pub user: String,
    pub clock: Arc<dyn Clock>,
    pub events: Events,
}

/// What the parts share. The others are made from these when a call needs them, and hold no state
/// of their own.
pub(super) struct Parts {
    pub folders: Arc<Folders>,
    pub settings: Settings,
    pub wall_clock: Arc<dyn Clock>,
    pub user: String,
    pub reporter: Reporter,
    pub database: LazyDatabase,
    pub clouds: CloudRegistry,
    pub clusters: Clusters,
    pub local_files: LocalFiles,
    pub history: History,
    stores: Arc<aloft_access::store::Stores>,
    local_nodes: Arc<LocalNodes>,
    transport: Arc<dyn Transport>,
}

impl Parts {
    /// With no `database`, the one in the data folder is opened when it is first needed.
    pub fn new(
        options: EngineOptions,
        database: Option<Database>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        let folders = Arc::new(options.folders);
        let settings = Settings::new(options.config, options.config_overrides);
        let clock = Arc::new(SteadyClock::new(options.clock.clone()));
        let reporter = Reporter {
            events: options.events,
            folders: folders.clone(),
            wall_clock: options.clock.clone(),
        };
        let database = LazyDatabase::new(folders.data.clone(), database);
        let clients = cloud_clients(|| options.providers, clock.clone(), reporter.clone());
        Self {
            clouds: CloudRegistry {
                clients: clients.clone(),
                settings: settings.clone(),
            },
            clusters: Clusters {
                database: database.clone(),
                clock,
                reporter: reporter.clone(),
                reported: Arc::default(),
                clouds: clients,
                has_dropped_ended: Arc::default(),
            },
            local_files: LocalFiles {
                folders: folders.clone(),
                home: options.home,
                are_filtered: false,
                reporter: reporter.clone(),
            },
            history: History::default(),
            folders,
            settings,
            wall_clock: options.clock,
            user: options.user,
            reporter,
            database,
            stores: Arc::new(options.stores),
            local_nodes: options.local_nodes,
            transport,
        }
    }

    pub fn set_providers(
        &mut self,
        load: impl FnOnce() -> Vec<Arc<dyn Provider>> + Send + 'static,
    ) {
        let clients = cloud_clients(load, self.clusters.clock.clone(), self.reporter.clone());
        self.clusters.clouds = clients.clone();
        self.clouds.clients = clients;
    }

    pub fn catalogs(&self) -> Catalogs {
        Catalogs {
            folders: self.folders.clone(),
            wall_clock: self.wall_clock.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn planning(&self) -> Planning {
        Planning {
            clouds: self.clouds.clone(),
            catalogs: self.catalogs(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn bucket_keeper(&self) -> BucketKeeper {
        BucketKeeper {
            stores: self.stores.clone(),
            database: self.database.clone(),
            local_files: self.local_files.clone(),
            wall_clock: self.wall_clock.clone(),
            reporter: self.reporter.clone(),
        }
    }

    fn bucket_finder(&self) -> BucketFinder {
        BucketFinder {
            stores: self.stores.clone(),
            clouds: self.clouds.clone(),
            database: self.database.clone(),
            local_files: self.local_files.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn volume_keeper(&self) -> VolumeKeeper {
        VolumeKeeper {
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
        }
    }

    pub fn volume_finder(&self) -> VolumeFinder {
        VolumeFinder {
            clusters: self.clusters.clone(),
        }
    }

    fn volume_attacher(&self) -> VolumeAttacher {
        VolumeAttacher {
            clouds: self.clouds.clone(),
            connector: self.connector(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn remover(&self) -> Remover {
        Remover {
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn refresher(&self) -> Refresher {
        Refresher {
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            remover: self.remover(),
            folders: self.folders.clone(),
            reporter: self.reporter.clone(),
            is_only_looking: self.settings.is_only_looking,
        }
    }

    pub fn power(&self) -> Power {
        Power {
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            refresher: self.refresher(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn adopter(&self) -> Adopter {
        Adopter {
            refresher: self.refresher(),
            catalogs: self.catalogs(),
        }
    }

    pub fn ports(&self) -> Ports {
        Ports {
            clouds: self.clouds.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn connector(&self) -> Connector {
        Connector {
            transport: self.transport.clone(),
            local_nodes: self.local_nodes.clone(),
            clouds: self.clouds.clone(),
            refresher: self.refresher(),
            folders: self.folders.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn budgeter(&self) -> Budgeter {
        Budgeter {
            clusters: self.clusters.clone(),
            connector: self.connector(),
            folders: self.folders.clone(),
            settings: self.settings.clone(),
        }
    }

    pub fn limiter(&self) -> Limiter {
        Limiter {
            clusters: self.clusters.clone(),
            connector: self.connector(),
            autostopper: self.autostopper(),
            budgeter: self.budgeter(),
            settings: self.settings.clone(),
        }
    }

    pub fn hooks(&self) -> Hooks {
        Hooks {
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            connector: self.connector(),
        }
    }

    pub fn autostopper(&self) -> Autostopper {
        Autostopper {
            budgeter: self.budgeter(),
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            connector: self.connector(),
            settings: self.settings.clone(),
            reporter: self.reporter.clone(),
        }
    }

    fn readiness(&self) -> Readiness {
        Readiness {
            clouds: self.clouds.clone(),
            connector: self.connector(),
            reporter: self.reporter.clone(),
        }
    }

    fn containers(&self) -> Containers {
        Containers {
            clouds: self.clouds.clone(),
            connector: self.connector(),
            settings: self.settings.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn file_sender(&self) -> FileSender {
        FileSender {
            local_files: self.local_files.clone(),
            connector: self.connector(),
            reporter: self.reporter.clone(),
        }
    }

    fn deployer(&self) -> Deployer {
        Deployer {
            clouds: self.clouds.clone(),
            connector: self.connector(),
            containers: self.containers(),
            file_sender: self.file_sender(),
            wall_clock: self.wall_clock.clone(),
            user: self.user.clone(),
            keeps_outlines: self.history.is_on(),
        }
    }

    pub fn runners(&self) -> Runners {
        Runners {
            agent: Arc::new(AgentRunner {
                clusters: self.clusters.clone(),
                clouds: self.clouds.clone(),
                connector: self.connector(),
                autostopper: self.autostopper(),
                local_files: self.local_files.clone(),
                file_sender: self.file_sender(),
                deployer: self.deployer(),
                history: self.history.clone(),
                reporter: self.reporter.clone(),
            }),
            ray_job: Arc::new(RayJobRunner {
                clusters: self.clusters.clone(),
                clouds: self.clouds.clone(),
                refresher: self.refresher(),
                connector: self.connector(),
                deployer: self.deployer(),
                user: self.user.clone(),
            }),
            clusters: self.clusters.clone(),
            refresher: self.refresher(),
            remover: self.remover(),
            history: self.history.clone(),
        }
    }

    pub fn preflight(&self) -> Preflight {
        Preflight {
            limiter: self.limiter(),
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            planning: self.planning(),
            local_files: self.local_files.clone(),
            bucket_finder: self.bucket_finder(),
            volume_finder: self.volume_finder(),
            login_finder: LoginFinder {
                stores: self.stores.clone(),
                local_files: self.local_files.clone(),
            },
            refresher: self.refresher(),
            ports: self.ports(),
            autostopper: self.autostopper(),
            runners: self.runners(),
            settings: self.settings.clone(),
        }
    }

    fn provisioner(&self) -> Provisioner {
        Provisioner {
            limiter: self.limiter(),
            clouds: self.clouds.clone(),
            database: self.database.clone(),
            volume_finder: self.volume_finder(),
            volume_attacher: self.volume_attacher(),
            attempts: AttemptMaker {
                clusters: self.clusters.clone(),
                transport: self.transport.clone(),
                folders: self.folders.clone(),
                settings: self.settings.clone(),
                reporter: self.reporter.clone(),
            },
            runners: self.runners(),
            readiness: self.readiness(),
            remover: self.remover(),
            settings: self.settings.clone(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn launcher(&self) -> Launcher {
        Launcher {
            limiter: self.limiter(),
            hooks: self.hooks(),
            clusters: self.clusters.clone(),
            clouds: self.clouds.clone(),
            preflight: self.preflight(),
            bucket_keeper: self.bucket_keeper(),
            refresher: self.refresher(),
            provisioner: self.provisioner(),
            power: self.power(),
            ports: self.ports(),
            autostopper: self.autostopper(),
            readiness: self.readiness(),
            runners: self.runners(),
            reporter: self.reporter.clone(),
        }
    }

    pub fn restarter(&self) -> Restarter {
        Restarter {
            limiter: self.limiter(),
            hooks: self.hooks(),
            clusters: self.clusters.clone(),
            refresher: self.refresher(),
            power: self.power(),
            connector: self.connector(),
            autostopper: self.autostopper(),
            readiness: self.readiness(),
            containers: self.containers(),
            volume_attacher: self.volume_attacher(),
            reporter: self.reporter.clone(),
        }
    }
}

fn cloud_clients(
    load: impl FnOnce() -> Vec<Arc<dyn Provider>> + Send + 'static,
    clock: Arc<SteadyClock>,
    reporter: Reporter,
) -> CloudClients {
    Arc::new(LazyLock::new(Box::new(move || {
        let client = |provider| CloudClient::new(provider, clock.clone(), reporter.clone());
        load().into_iter().map(client).collect()
    })))
}
