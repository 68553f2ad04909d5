//! Gives a plugin its settings, its endpoint and its sandbox.

use std::sync::Arc;

use aloft_access::{Endpoint, Environment, GatewayOptions};
use aloft_engine::{Error, Event, Result};
use aloft_provider::manifest::ProvisionRules;
use aloft_provider::{Manifest, Provider, ThisMachine};
use aloft_sandbox::{Limits, Plugin, PluginFile, PluginOptions, Runtime, Warn};
use aloft_task::{Config, ProviderConfig};

use crate::host_lists::listed_hosts;
use crate::{Plugins, faulty_build};

/// Turns plugins into the engine's providers. It makes no request and compiles nothing.
pub struct Loader<'a> {
    plugins: &'a Plugins<'a>,
    runtime: Arc<Runtime>,
    environment: Arc<Environment>,
    this_machine: Arc<dyn ThisMachine>,
}

impl<'a> Loader<'a> {
    pub fn new(plugins: &'a Plugins<'a>, this_machine: Arc<dyn ThisMachine>) -> Self {
        Self {
            plugins,
            runtime: plugins.runtime(),
            environment: Arc::new(plugins.environment().clone()),
            this_machine,
        }
    }

    /// Fails if the user has given the cloud an endpoint that cannot be used.
    pub fn check(plugins: &Plugins<'_>, name: &str, settings: &ProviderConfig) -> Result<()> {
        plugins.endpoint(name, settings).map(drop)
    }

    pub fn load(&self, mut file: PluginFile, config: &Config) -> Result<Arc<dyn Provider>> {
        let name = file.manifest.name.clone();
        let settings = &config.provider(&name);
        let events = self.plugins.installation.events();
        let hosts = listed_hosts(&file.manifest, config, &self.environment, events);
        override_timings(&mut file.manifest.provision, settings);
        let mut options = self.plugins.bare_options(&name, self.environment.clone());
        options.gateway.settings = settings.settings();
        options.gateway.endpoint = self.plugins.endpoint(&name, settings)?;
        options.this_machine = Some(self.this_machine.clone());
        let plugin = Plugin::new(self.runtime.clone(), file, options)
            .map_err(|cause| faulty_build(&name, &cause))?;
        Ok(Arc::new(plugin.with_hosts(hosts)))
    }
}

impl Plugins<'_> {
    pub(crate) fn runtime(&self) -> Arc<Runtime> {
        Arc::new(Runtime::new(self.folders.compiled_plugins()))
    }

    /// With no settings, endpoint or access to this machine.
    pub(crate) fn bare_options(&self, name: &str, environment: Arc<Environment>) -> PluginOptions {
        let gateway = GatewayOptions {
            environment,
            settings: Vec::new(),
            endpoint: None,
            clock: self.installation.clock(),
            trace: self.forward_as(Event::Trace, name),
        };
        PluginOptions {
            gateway,
            this_machine: None,
            warn: self.forward_as(Event::Warning, name),
            limits: Limits::default(),
        }
    }

    /// Passes a plugin's lines on as events that bear its name.
    fn forward_as(&self, event: fn(String) -> Event, name: &str) -> Warn {
        let events = self.installation.events();
        let name = name.to_owned();
        Arc::new(move |line| events(event(format!("{name}: {line}"))))
    }

    /// The address that the user has put in the place of the cloud's own. The variable wins.
    pub(crate) fn endpoint(
        &self,
        name: &str,
        settings: &ProviderConfig,
    ) -> Result<Option<Endpoint>> {
        let variable = Manifest::endpoint_variable_of(name);
        if let Some(address) = self.environment().var(&variable) {
            return parse_endpoint(&variable, address).map(Some);
        }
        let key = format!("providers.{name}.endpoint");
        let address = settings.endpoint.as_deref();
        address
            .map(|address| parse_endpoint(&key, address))
            .transpose()
    }
}

fn parse_endpoint(source: &str, address: &str) -> Result<Endpoint> {
    Endpoint::parse(address).map_err(|cause| {
        Error::invalid(
            format!("{source}: {cause}"),
            "correct it, or remove it to use the cloud's own address",
        )
    })
}

pub(crate) fn override_timings(rules: &mut ProvisionRules, settings: &ProviderConfig) {
    let timings = [
        (&mut rules.settle_seconds, settings.settle_seconds),
        (&mut rules.boot_seconds, settings.boot_seconds),
        (&mut rules.poll_ms, settings.poll_ms),
        (&mut rules.request_interval_ms, settings.request_interval_ms),
        (&mut rules.create_interval_ms, settings.create_interval_ms),
    ];
    for (declared, configured) in timings {
        if let Some(configured) = configured {
            *declared = configured;
        }
    }
}
