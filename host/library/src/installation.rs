//! What the plugins' code is told about this aloft.

use std::sync::Arc;

use aloft_access::Environment;
use aloft_engine::{Cluster, Events, Result};
use aloft_plugins::{Bundle, BundledPlugin, ConfigLayers, Installation, Prepared};
use aloft_provider::Clock;
use aloft_task::Clouds;

use crate::Setup;
use crate::config::LoadedConfig;

impl Installation for Setup {
    fn bundle(&self) -> Bundle {
        let plugins = aloft_bundle::PLUGINS.iter().zip(aloft_bundle::SECTIONS);
        let plugins = plugins.map(|(plugin, sections)| BundledPlugin {
            name: plugin.name,
            aliases: sections.aliases,
            config_keys: sections.config_keys,
            file: Prepared {
                bytes: plugin.bytes,
                digest: plugin.digest,
                manifest: sections.manifest,
                manifest_json: sections.manifest_json,
                prices_json: sections.prices_json,
            },
        });
        Bundle {
            plugins: plugins.collect(),
            rust_scaffold: aloft_bundle::RUST_SCAFFOLD,
            python_scaffold: aloft_bundle::PYTHON_SCAFFOLD,
        }
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }

    fn clock(&self) -> Arc<dyn Clock> {
        self.clock.clone()
    }

    fn events(&self) -> Events {
        self.events.clone()
    }

    fn config(&self, clouds: &Clouds) -> Result<ConfigLayers> {
        let loaded = LoadedConfig::read(self, &self.folders()?, clouds)?;
        loaded.faults.require_none()?;
        Ok(loaded.layers)
    }

    fn clusters(&self) -> Result<Vec<Cluster>> {
        let engine = self.clone().assemble()?.engine;
        // A record that cannot be read may be of any cloud, so its error is the answer.
        for name in engine.unreadable_clusters()? {
            engine.cluster(&name)?;
        }
        engine.clusters()
    }
}
