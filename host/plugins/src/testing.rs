//! Sets a plugin up for the conformance suite. It may be a stranger's, so it gets a key and a network
//! only where the user has asked for that.

use std::cell::Cell;
use std::fs;
use std::sync::Arc;

use aloft_access::{Endpoint, Environment};
use aloft_conformance::{Against, Choices, Quote, Recording, Report, Suite, Wire};
use aloft_engine::{Error, Event, Result};
use aloft_node::LocalNodes;
use aloft_provider::Manifest;
use aloft_provider::manifest::{Credential, KeySource};
use aloft_sandbox::{Plugin, PluginFile};
use aloft_task::Config;
use futures::FutureExt;

use crate::host_lists::listed_hosts;
use crate::loader::override_timings;
use crate::source::not_a_plugin;
use crate::{Candidate, Consent, Entry, Plugins, Roster};

/// What a mock gets in place of the user's key.
pub const STAND_IN_KEY: &str = "aloft-test-key";
const STAND_IN_VARIABLE: &str = "ALOFT_TEST_KEY";

pub enum Target {
    /// Only what needs no cloud is checked.
    Nothing,
    Recording(Recording),
    Mock {
        endpoint: String,
        send_key: bool,
    },
    Live,
}

impl Target {
    pub fn needs_grant(&self) -> bool {
        matches!(self, Self::Live | Self::Mock { send_key: true, .. })
    }
}

pub struct TestOptions {
    pub target: Target,
    /// For a file that is not installed, if the target needs a grant.
    pub consent: Consent,
    pub instance_type: Option<String>,
    pub region: Option<String>,
}

#[non_exhaustive]
pub struct Tested {
    pub report: Report,
    /// The text of a recording of the run.
    pub recording: String,
    /// The account and the plugin's settings, which a report for others must leave out.
    #[doc(hidden)]
    pub private_values: Vec<String>,
}

/// The plugin as an engine takes it, whether or not it is installed.
pub fn entry_of(candidate: &Candidate) -> Result<Entry> {
    let file = PluginFile::new(candidate.bytes()?.to_vec())
        .map_err(|cause| not_a_plugin(&candidate.info.name, &cause))?;
    let info = candidate.info.clone();
    Ok(Entry { file, info })
}

impl Plugins<'_> {
    /// `confirm` is asked before anything is bought. When `cancel` ends, the suite stops and cleans up.
    pub async fn test(
        &self,
        candidate: Candidate,
        options: TestOptions,
        confirm: impl AsyncFn(Quote) -> Result<()>,
        cancel: impl Future<Output = ()>,
    ) -> Result<Tested> {
        self.test_up_to(None, candidate, options, confirm, cancel)
            .await
    }

    /// [`Plugins::test`], where a live machine may cost `max_price` and not only what was quoted.
    #[doc(hidden)]
    pub async fn test_up_to(
        &self,
        max_price: Option<f64>,
        mut candidate: Candidate,
        options: TestOptions,
        confirm: impl AsyncFn(Quote) -> Result<()>,
        cancel: impl Future<Output = ()>,
    ) -> Result<Tested> {
        candidate.bytes()?;
        if options.target.needs_grant() && !candidate.is_present {
            let review = self.review(candidate)?;
            review.check(&options.consent)?;
            candidate = review.candidate;
        }
        let name = &candidate.info.name;
        let refusal = self.admit_beside_others(&candidate.file.manifest).err();
        let mut bench = self.set_up_bench(candidate.file, options)?;
        if let Some(max_price) = max_price {
            bench.choices.max_price = Some(max_price);
        }

        self.emit(Event::Step(format!("Loading {name}")));
        let loaded = bench.plugin.compile().await;
        self.forget_last_tested(name, bench.plugin.file().digest());

        self.emit(Event::Step(format!("Testing {name}")));
        // The suite takes only the words of a refusal, and the caller should get all of it.
        let declined = Cell::new(None);
        let confirm = async |quote| {
            confirm(quote).await.map_err(|error: Error| {
                declined.set(Some(error.clone()));
                error.message
            })
        };
        let clock = self.installation.clock();
        let suite = Suite {
            provider: &bench.plugin,
            wire: &bench.wire,
            manifest_source: bench.plugin.file().manifest_source(),
            refusal,
            loaded,
            choices: bench.choices.clone(),
            clock: &*clock,
            progress: &|check| self.emit(Event::Waiting(check.to_owned())),
            confirm: &|quote| confirm(quote).boxed_local(),
        };
        let report = suite.run(cancel).await;
        if let Some(error) = declined.take() {
            return Err(error);
        }
        Ok(Tested {
            report,
            recording: bench.wire.recording(bench.choices.clone()),
            private_values: bench.wire.private_values(),
        })
    }

    fn set_up_bench(&self, mut file: PluginFile, options: TestOptions) -> Result<Bench> {
        let name = file.manifest.name.clone();
        let config = self.config_for(&file.manifest, &options.target)?;
        let settings = config.provider(&name);
        override_timings(&mut file.manifest.provision, &settings);
        let mut environment = if options.target.needs_grant() {
            self.environment().clone()
        } else {
            stand_in(&mut file.manifest)
        };
        environment.set_traces_bodies(self.environment().traces_bodies());
        let mut plugin_options = self.bare_options(&name, Arc::new(environment));
        plugin_options.gateway.settings = settings.settings();

        let mut hosts = None;
        let mut choices = Choices::random();
        choices.instance_type = options.instance_type;
        choices.region = options.region;
        let against = match options.target {
            Target::Nothing => Against::Nothing,
            Target::Recording(recording) => {
                choices = recording.choices.clone();
                Against::Recording(recording)
            }
            Target::Mock { endpoint, .. } => {
                plugin_options.gateway.endpoint = Some(mock_endpoint(&endpoint)?);
                file.manifest.provision.request_interval_ms = 0;
                Against::Mock
            }
            Target::Live => {
                plugin_options.gateway.endpoint = self.endpoint(&file.manifest.name, &settings)?;
                // If this process is killed, `aloft gc` takes what it leaves for the user's own.
                let state = aloft_state::Store::open_users(&self.folders.data)?;
                state.note_made(&choices.cluster)?;
                choices.owner = state.owner().to_owned();
                choices.is_live = true;
                let environment = &plugin_options.gateway.environment;
                hosts = listed_hosts(
                    &file.manifest,
                    &config,
                    environment,
                    self.installation.events(),
                );
                Against::Live
            }
        };

        let scratch = tempfile::tempdir()
            .map_err(|cause| Error::file("write to", &std::env::temp_dir(), &cause))?;
        let nodes = LocalNodes::new(scratch.path().to_owned(), |name| {
            self.environment().var(name)
        });
        plugin_options.this_machine = Some(Arc::new(nodes));

        let wire = Arc::new(Wire::new(against, &file.manifest, &settings.settings()));
        // Most warnings answer the suite's own faults, so the user sees them only with -v.
        let listener = wire.clone();
        let trace = plugin_options.gateway.trace.clone();
        plugin_options.warn = Arc::new(move |line| {
            listener.note_warning(line);
            trace(line);
        });
        let plugin = Plugin::new(self.runtime(), file, plugin_options).map_err(|why| {
            Error::invalid(
                format!("the {name} plugin is refused: {why}"),
                "correct its manifest",
            )
        })?;
        let plugin = plugin.with_hosts(hosts);
        wire.set_gateway(plugin.gateway());
        Ok(Bench {
            plugin: plugin.tapped(wire.clone()),
            wire,
            choices,
            _local_nodes: scratch,
        })
    }

    /// An author tests build after build, and what was compiled from each would pile up.
    fn forget_last_tested(&self, name: &str, digest: &str) {
        let folder = self.folders.cache.join("tested");
        if let Ok(previous) = fs::read_to_string(folder.join(name))
            && previous != digest
            && !self.is_in_use(&previous)
        {
            self.runtime().forget(&previous);
        }
        // Failing to note it only costs room.
        let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), digest));
    }

    fn is_in_use(&self, digest: &str) -> bool {
        let Ok(Roster { entries, .. }) = Roster::read(self) else {
            return false;
        };
        entries.iter().any(|entry| entry.file.digest() == digest)
    }

    /// A recording brings its own settings, which only a flag overrides.
    fn config_for(&self, manifest: &Manifest, target: &Target) -> Result<Config> {
        let mut clouds = Roster::read(self)?.clouds();
        clouds.0.push(manifest.into());
        let layers = self.installation.config(&clouds)?;
        Ok(match target {
            Target::Recording(_) => layers.flags,
            _ => layers.merged(),
        })
    }
}

/// A plugin whose requests all go by way of `wire`.
struct Bench {
    plugin: Plugin,
    wire: Arc<Wire>,
    choices: Choices,
    _local_nodes: tempfile::TempDir,
}

fn mock_endpoint(address: &str) -> Result<Endpoint> {
    Endpoint::parse(address)
        .map_err(|why| Error::invalid(format!("--endpoint: {why}"), "give the mock's address"))
}

/// An environment that has none of the user's secrets, and a made-up key where the scheme can take one.
fn stand_in(manifest: &mut Manifest) -> Environment {
    let variables: &[&str] = match &mut manifest.credential {
        Some(Credential::Header { sources, .. }) => {
            *sources = vec![KeySource::Variable {
                env: STAND_IN_VARIABLE.into(),
            }];
            &[STAND_IN_VARIABLE]
        }
        Some(Credential::AwsSigv4) => &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
        other => {
            *other = None;
            &[]
        }
    };
    variables
        .iter()
        .map(|name| ((*name).to_owned(), STAND_IN_KEY.to_owned()))
        .collect()
}
