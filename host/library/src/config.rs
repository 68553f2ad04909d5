//! Reads the layers of config, and keeps account of what is wrong in them.

use std::path::{Path, PathBuf};

use aloft_access::Environment;
use aloft_engine::{Engine, Error, Event, Folders, Result};
use aloft_plugins::ConfigLayers;
use aloft_provider::Manifest;
use aloft_task::{Clouds, Config, Layer, Salvage, TaskError};

use crate::{Setup, read_limited};

/// SkyPilot's variables that name a file: in place of both of its files, of the user's, and of the
/// project's.
const WHOLE_VARIABLE: &str = "SKYPILOT_CONFIG";
const GLOBAL_VARIABLE: &str = "SKYPILOT_GLOBAL_CONFIG";
const PROJECT_VARIABLE: &str = "SKYPILOT_PROJECT_CONFIG";
const SERVER_VARIABLE: &str = "SKYPILOT_API_SERVER_ENDPOINT";

struct ConfigFile {
    path: PathBuf,
    layer: Layer,
    /// The variable that names it. Such a file must exist.
    variable: Option<&'static str>,
}

/// The config, as far as it could be read.
#[derive(Default)]
pub(crate) struct LoadedConfig {
    pub layers: ConfigLayers,
    pub warnings: Vec<String>,
    pub faults: ConfigFaults,
}

#[derive(Clone, Default)]
pub(crate) struct ConfigFaults {
    /// The first error of each file, and each endpoint that cannot be used.
    pub errors: Vec<Error>,
    /// Each error that may hide how a cloud is reached, after that cloud, or None for any.
    doubts: Vec<(Option<String>, Error)>,
}

impl ConfigFaults {
    pub fn require_none(&self) -> Result<()> {
        match self.errors.first() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    pub fn warn(&self, engine: &Engine) {
        for error in &self.errors {
            let hint = &error.hint;
            engine.emit(Event::Warning(format!(
                "{error} ({hint}); going on with the rest of the config"
            )));
        }
    }

    pub fn add_bad_endpoint(&mut self, cloud: &str, error: Error) {
        self.errors.push(error.clone());
        self.doubts.push((Some(cloud.to_owned()), error));
    }

    /// An error that may hide any of the user's own settings.
    pub fn doubt_about_all(&self) -> Option<Error> {
        let (_, error) = self.doubts.iter().find(|(cloud, _)| cloud.is_none())?;
        Some(error.clone())
    }

    /// Why the cloud must not be asked, if it must not.
    pub fn doubt_about(&self, cloud: &Manifest) -> Option<Error> {
        // A plugin that makes no request cannot be sent to the wrong place.
        if cloud.origins.is_empty() {
            return None;
        }
        let concerns_it = |name: &Option<String>| name.iter().all(|name| *name == cloud.name);
        let (_, error) = self.doubts.iter().find(|(name, _)| concerns_it(name))?;
        let why =
            "aloft will not guess the cloud's address or account while the config has this error";
        Some(error.clone().within(why))
    }
}

impl LoadedConfig {
    /// An error in a file is noted in `faults`. One in a flag fails the call, as it was just typed.
    pub fn read(setup: &Setup, folders: &Folders, clouds: &Clouds) -> Result<Self> {
        let mut loaded = Self::default();
        for file in files(&setup.environment, folders) {
            let config = loaded.read_if_present(&file, clouds);
            loaded.layers.files = match file.layer {
                Layer::Project => loaded.layers.files.under_project(&config),
                _ => loaded.layers.files.under(&config),
            };
        }
        if setup.environment.var(SERVER_VARIABLE).is_some() {
            let warning = format!("aloft has no server, and no use for {SERVER_VARIABLE}");
            loaded.warnings.push(warning);
        }
        for flag in &setup.config_overrides {
            let config = if Path::new(flag).is_file() {
                let bytes = read_limited(Path::new(flag))?;
                Config::from_file(flag, &bytes, Layer::User, clouds, &mut loaded.warnings)?
            } else {
                Config::from_flag_with_warnings(flag, clouds, &mut loaded.warnings)?
            };
            loaded.layers.flags = loaded.layers.flags.under(&config);
        }
        Ok(loaded)
    }

    fn read_if_present(&mut self, file: &ConfigFile, clouds: &Clouds) -> Config {
        let path = &file.path;
        match file.variable {
            None if path.is_file() => self.read_file(path, file.layer, clouds),
            None => Config::default(),
            // It may be a pipe, or /dev/null.
            Some(_) if path.exists() && !path.is_dir() => self.read_file(path, file.layer, clouds),
            Some(variable) => {
                let error = Error::invalid(
                    format!("{variable} names {}, which is no file", path.display()),
                    format!("correct the path, or unset {variable}"),
                );
                self.note(error, Salvage::default())
            }
        }
    }

    fn read_file(&mut self, path: &Path, layer: Layer, clouds: &Clouds) -> Config {
        let name = path.display().to_string();
        tracing::debug!(file = name, ?layer, "reading config");
        let bytes = match read_limited(path) {
            Ok(bytes) => bytes,
            Err(error) => {
                let cause = TaskError::new(&error.message).with_hint(&error.hint);
                return self.note(error, Salvage::of_unreadable(layer, cause));
            }
        };
        match Config::from_file(&name, &bytes, layer, clouds, &mut self.warnings) {
            Ok(config) => config,
            Err(error) => {
                let salvage = Salvage::of_file(&name, &bytes, layer, clouds, error.clone());
                self.note(error.into(), salvage)
            }
        }
    }

    fn note(&mut self, error: Error, salvage: Salvage) -> Config {
        self.faults.errors.push(error);
        for doubt in salvage.doubts {
            self.faults.doubts.push((doubt.cloud, doubt.error.into()));
        }
        salvage.config
    }
}

/// The lowest layer first.
fn files(environment: &Environment, folders: &Folders) -> Vec<ConfigFile> {
    let named = |variable, layer| {
        let path = environment.var(variable)?;
        Some(ConfigFile {
            path: environment.path(path).unwrap_or_else(|| path.into()),
            layer,
            variable: Some(variable),
        })
    };
    let usual = |path: PathBuf, layer| ConfigFile {
        path,
        layer,
        variable: None,
    };
    let (skypilots, skypilots_project) = match named(WHOLE_VARIABLE, Layer::Skypilot) {
        Some(whole) => (Some(whole), None),
        None => {
            let in_home = environment.path("~/.sky/config.yaml");
            let in_home = in_home.map(|path| usual(path, Layer::Skypilot));
            let here = usual(".sky.yaml".into(), Layer::Project);
            (
                named(GLOBAL_VARIABLE, Layer::Skypilot).or(in_home),
                named(PROJECT_VARIABLE, Layer::Project).or(Some(here)),
            )
        }
    };
    let files = [
        skypilots,
        Some(usual(folders.config_file(), Layer::User)),
        skypilots_project,
        Some(usual(".aloft.yaml".into(), Layer::Project)),
    ];
    files.into_iter().flatten().collect()
}
