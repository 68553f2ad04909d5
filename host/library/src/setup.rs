//! The ways of opening aloft, and what it is opened with.

use std::path::PathBuf;
use std::sync::Arc;

use aloft_access::Environment;
use aloft_engine::{Engine, Error, ErrorKind, Event, Events, Folders, Result};
use aloft_plugins::{PluginInfo, Plugins, Roster};
use aloft_provider::{Clock, SystemClock};
use aloft_state::Store;
use aloft_task::Clouds;
use etcetera::BaseStrategy;

use crate::config::ConfigFaults;

/// Where aloft finds its files and credentials, and who hears of its progress.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// Gives `ALOFT_HOME`, the endpoints and the credentials.
    pub environment: Environment,
    /// Each is `key.path=value` or the path of a file, as for `--config`.
    pub config_overrides: Vec<String>,
    pub clock: Arc<dyn Clock>,
    pub events: Events,
    /// The `aloft` command, which controllers run. A program that embeds aloft must set this to use
    /// them.
    pub program: PathBuf,
}

/// An engine with the user's plugins and config. Its methods do what the commands of their names do.
#[non_exhaustive]
pub struct Aloft {
    pub engine: Engine,
    /// For reading task files.
    pub clouds: Clouds,
    pub plugins: Vec<PluginInfo>,
    /// About the config and broken plugins. They matter to a plan or a launch.
    pub warnings: Vec<String>,
    pub(crate) setup: Setup,
    pub(crate) config_faults: ConfigFaults,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            environment: Environment::of_process(),
            config_overrides: Vec::new(),
            clock: Arc::new(SystemClock),
            events: Arc::new(drop),
            program: std::env::current_exe().unwrap_or_else(|_| "aloft".into()),
        }
    }
}

impl Setup {
    /// Fails if the config has an error. Makes no request and compiles nothing.
    pub fn open(self) -> Result<Aloft> {
        let aloft = self.assemble()?;
        aloft.config_faults.require_none()?;
        Ok(aloft)
    }

    /// For looking at clusters and ending them: an error in a config file is only a warning.
    ///
    /// While there is one, nothing can be bought and no bucket reached. A cloud whose endpoint or
    /// account the error may hide is never asked, and every call that needs it fails.
    pub fn open_leniently(self) -> Result<Aloft> {
        let aloft = self.assemble()?;
        aloft.config_faults.warn(&aloft.engine);
        Ok(aloft)
    }

    /// Only the engine of [`Setup::open_leniently`], for a command that may need nothing but the
    /// records. It loads the plugins when one is first needed.
    #[doc(hidden)]
    pub fn open_engine_leniently(self) -> Result<Engine> {
        let (engine, faults) = self.assemble_engine()?;
        faults.warn(&engine);
        Ok(engine)
    }

    /// [`Setup::open`] on a controller, whose owner mark stays as its client has it on record, even
    /// if its folder has been copied.
    #[doc(hidden)]
    pub fn open_on_controller(self) -> Result<Aloft> {
        let mut store = Store::open(&self.folders()?.data)?;
        // A controller that 0.1.0 set up has its mark, and no note that it was given.
        let owner = store.owner().to_owned();
        if let Err(error) = store.take_owner(&owner) {
            tracing::warn!("cannot note that this is a controller: {error}");
        }
        let mut aloft = self.open()?;
        let engine = aloft.engine.on_controller();
        aloft.engine = aloft.setup.prepare_ssh_on_controller(engine);
        Ok(aloft)
    }

    /// The names that a task file may use. Unlike [`Setup::open`], this reads no config.
    pub fn clouds() -> Result<Clouds> {
        Roster::read_clouds(&Self::default().plugins()?)
    }

    /// For installing and removing plugins. It reads no config, which may name a plugin that is yet
    /// to come.
    pub fn plugins(&self) -> Result<Plugins<'_>> {
        Ok(aloft_plugins::plugins_of(self, self.folders()?))
    }

    pub(crate) fn user_name(&self) -> String {
        let variables = ["SKYPILOT_USER", "USER", "LOGNAME"];
        let name = variables.iter().find_map(|name| self.environment.var(name));
        name.unwrap_or("user").to_owned()
    }

    pub(crate) fn folders(&self) -> Result<Folders> {
        if let Some(home) = self.environment.var("ALOFT_HOME") {
            let home = self.environment.path(home).unwrap_or_else(|| home.into());
            return std::path::absolute(home)
                .map(Folders::within)
                .map_err(no_folder);
        }
        let usual = etcetera::choose_base_strategy().map_err(no_folder)?;
        Ok(Folders {
            config: usual.config_dir().join("aloft"),
            data: usual.data_dir().join("aloft"),
            cache: usual.cache_dir().join("aloft"),
        })
    }
}

impl Aloft {
    pub(crate) fn step(&self, what: &str) {
        self.engine.emit(Event::Step(what.into()));
    }

    pub(crate) fn warn(&self, warning: String) {
        self.engine.emit(Event::Warning(warning));
    }

    /// The user's home folder.
    pub(crate) fn home(&self) -> PathBuf {
        let home = self.setup.environment.home();
        home.or_else(std::env::home_dir).unwrap_or_default()
    }
}

fn no_folder(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Local,
        format!("cannot find a folder for aloft's files: {cause}"),
        "set ALOFT_HOME",
    )
}
