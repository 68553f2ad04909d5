//! What a plugin declares about itself. `docs/plugin-contract.md` describes each key.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::document::Document;
use crate::listed_hosts::HostList;
use crate::sign_in::SignIn;
use crate::{EndAction, text};

const MAX_BYTES: usize = 64 << 10;
const MAX_LABEL_CHARS: usize = 64;
const MAX_ORIGINS: usize = 32;
const MAX_INTERVAL_MS: u64 = 600_000;
const MAX_WAIT_SECONDS: u64 = 86_400;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub title: String,
    pub version: String,
    /// Other names for the cloud in `infra`.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// How to enable the cloud.
    pub setup: Option<String>,
    /// Something that `check` should always say.
    pub notice: Option<String>,
    /// Never chosen for a task that does not name it.
    #[serde(default)]
    pub only_when_named: bool,

    #[serde(default)]
    pub origins: Vec<Origin>,
    /// A scheme that exchanges a token, or that has profiles or settings, shows here as
    /// [`Credential::Header`], with every place that it reads among the sources.
    #[serde(default, deserialize_with = "crate::sign_in::credential")]
    pub credential: Option<Credential>,
    #[serde(default, deserialize_with = "grants_of_connections")]
    pub grants: Vec<Grant>,
    /// Fields of a JSON reply that hold secrets.
    #[serde(default)]
    pub secret_fields: Vec<String>,

    /// See [`crate::feature`]. Unknown names are ignored.
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub ports: PortMode,
    pub reserved_ports: Option<ReservedPorts>,
    /// What `stop` erases, if anything.
    pub stop_erases: Option<String>,
    /// Keys of this cloud's config section that the plugin honours.
    #[serde(default)]
    pub config_keys: Vec<String>,

    #[serde(default)]
    pub catalog: CatalogRules,
    #[serde(default)]
    pub planning: PlanningRules,
    #[serde(default)]
    pub provision: ProvisionRules,
    #[serde(default)]
    pub self_end: SelfEnd,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Origin {
    /// Scheme, host and port. One label of the host may be `{region}`.
    pub url: String,
    /// Whether requests to it carry the credential.
    #[serde(default)]
    pub credential: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "scheme", rename_all = "kebab-case")]
pub enum Credential {
    Header {
        header: String,
        #[serde(default)]
        prefix: String,
        /// The first that has a value wins.
        sources: Vec<KeySource>,
    },
    AwsSigv4,
    GoogleOauth,
    AzureOauth,
    Kubeconfig,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum KeySource {
    Variable {
        env: String,
    },
    /// With no `key`, the whole file. Otherwise a dotted path in JSON, TOML, INI or YAML.
    File {
        file: String,
        key: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ThisMachine,
    PodExec,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a grant is none of this_machine, pod_exec, ssh_pools and slurm_logins"
)]
enum AnyGrant {
    Connection(Grant),
    Hosts(#[expect(dead_code, reason = "`granted_host_list` reads it")] HostList),
}

fn grants_of_connections<'a, D: Deserializer<'a>>(source: D) -> Result<Vec<Grant>, D::Error> {
    let grants = Vec::deserialize(source)?.into_iter();
    let of_connection = |grant| match grant {
        AnyGrant::Connection(grant) => Some(grant),
        AnyGrant::Hosts(_) => None,
    };
    Ok(grants.filter_map(of_connection).collect())
}

fn granted_host_list(grants: Option<toml::Value>) -> Result<Option<HostList>, String> {
    let grants = grants.as_ref().and_then(toml::Value::as_array);
    let list = |grant: &toml::Value| grant.clone().try_into().ok();
    let mut lists = grants.into_iter().flatten().filter_map(list);
    match (lists.next(), lists.next()) {
        (first, None) => Ok(first),
        _ => Err("it asks for more than one list of hosts".into()),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortMode {
    #[default]
    None,
    LaunchOnly,
    Updatable,
    AllOpen,
}

/// Ports that something in the default image already listens on.
#[derive(Clone, Debug, Deserialize)]
pub struct ReservedPorts {
    pub ports: Vec<u16>,
    pub held_by: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct CatalogRules {
    pub max_age_seconds: u64,
    /// Whether fetching works with no credential.
    pub public: bool,
    /// Files that `catalog import` passes along if they lie beside the price list.
    pub companions: Vec<String>,
}

impl Default for CatalogRules {
    fn default() -> Self {
        Self {
            max_age_seconds: 600,
            public: false,
            companions: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlanningRules {
    /// The fewest vCPUs for a task with no accelerator that sets neither `cpus` nor `memory`.
    pub default_vcpus: Option<f64>,
    /// The least memory when a task does not set it.
    pub default_memory_per_vcpu: Option<f64>,
    /// Whether each zone is a candidate of its own for on-demand machines, as it is for spot.
    pub prices_by_zone: bool,
    /// Lower-case beginnings of the names of accelerators that no other cloud sells.
    pub own_accelerators: Vec<String>,
    /// URL schemes of buckets on this cloud.
    pub storage_schemes: Vec<String>,
    /// The fee for sending data elsewhere, in rising order of `from_gb`.
    pub egress: Vec<EgressTier>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct EgressTier {
    pub from_gb: f64,
    pub price_per_gb: f64,
    /// Past `from_gb`, this price applies to all of the data rather than to the excess.
    #[serde(default)]
    pub whole: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ListingScope {
    #[default]
    Account,
    Region,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct ProvisionRules {
    /// Set if the plugin can only plan: the reason.
    pub unavailable: Option<String>,
    pub listing: ListingScope,
    /// Whether one `create` buys all nodes or none.
    pub creates_all_nodes: bool,
    /// How long something new may stay unlisted.
    pub settle_seconds: u64,
    /// How long a machine may take to come up.
    pub boot_seconds: u64,
    pub poll_ms: u64,
    pub request_interval_ms: u64,
    pub create_interval_ms: u64,
}

impl Default for ProvisionRules {
    fn default() -> Self {
        Self {
            unavailable: None,
            listing: ListingScope::Account,
            creates_all_nodes: false,
            settle_seconds: 60,
            boot_seconds: 900,
            poll_ms: 3000,
            request_interval_ms: 0,
            create_interval_ms: 0,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SelfEnd {
    pub stop: Option<EndMeans>,
    pub terminate: Option<EndMeans>,
    /// For `node-variable`: its name, and a file of shell assignments that may hold it.
    pub variable: Option<String>,
    pub variable_file: Option<String>,
    /// Other means for machine types whose name is the key.
    pub by_instance_type: BTreeMap<String, SelfEnd>,
}

impl SelfEnd {
    pub fn means(&self, instance_type: &str, action: EndAction) -> Option<EndMeans> {
        let rules = self.by_instance_type.get(instance_type).unwrap_or(self);
        match action {
            EndAction::Stop => rules.stop,
            EndAction::Terminate => rules.terminate,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndMeans {
    PowerOff,
    NodeVariable,
    NodeIdentity,
    AccountKey,
}

impl Manifest {
    pub fn parse(source: &str) -> Result<Self, String> {
        Self::parse_with_sign_in(source).map(|(manifest, _)| manifest)
    }

    /// Also gives what [`SignIn::of_manifest`] would, without parsing the text again.
    #[doc(hidden)]
    pub fn parse_with_sign_in(source: &str) -> Result<(Self, Option<SignIn>), String> {
        if source.len() > MAX_BYTES {
            return Err(format!("it is over {} KiB", MAX_BYTES >> 10));
        }
        let document = Document::parse(source)?;
        let sign_in = SignIn::of_document(&document)?;
        let grants = document.section("grants")?;
        Ok((Self::checked(document.read()?, grants)?, sign_in))
    }

    /// The same, for a manifest that was turned into JSON when aloft was built. Its `credential`
    /// and `grants` stand beside the `rest`, so that one pass reads everything.
    #[doc(hidden)]
    pub fn parse_json(json: &str) -> Result<(Self, Option<SignIn>), String> {
        #[derive(Deserialize)]
        struct Parts {
            credential: Option<toml::Value>,
            grants: Option<toml::Value>,
            rest: Manifest,
        }
        let parts: Parts = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        let login = parts.credential.map(crate::sign_in::read_section);
        let (credential, sign_in) = login.transpose()?.unzip();
        let manifest = Self {
            credential,
            ..parts.rest
        };
        Ok((Self::checked(manifest, parts.grants)?, sign_in.flatten()))
    }

    fn checked(mut manifest: Self, grants: Option<toml::Value>) -> Result<Self, String> {
        let host_grant = granted_host_list(grants)?.map(|list| list.feature().to_owned());
        manifest.features.extend(host_grant);
        if let Some(bad) = manifest
            .aliases
            .iter()
            .chain([&manifest.name])
            .find(|name| !Self::is_name(name))
        {
            return Err(format!(
                "the name `{}` is not up to 32 lower-case letters, digits and hyphens",
                text::printable(bad)
            ));
        }
        if manifest
            .catalog
            .companions
            .iter()
            .any(|name| name.starts_with('.') || name.contains(['/', '\\']))
        {
            return Err("a companion of its catalog is not a plain file name".into());
        }
        manifest.check_amounts()?;
        Ok(manifest)
    }

    pub fn is_name(name: &str) -> bool {
        name.len() <= 32
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name
                .bytes()
                .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    }

    /// Refuses what would mislead the planner, stall a command or push the rest of a prompt off the screen.
    fn check_amounts(&self) -> Result<(), String> {
        let (planning, rules) = (&self.planning, &self.provision);
        let fees = planning
            .egress
            .iter()
            .flat_map(|tier| [tier.from_gb, tier.price_per_gb]);
        let mut amounts = fees
            .chain(planning.default_vcpus)
            .chain(planning.default_memory_per_vcpu);
        if !amounts.all(|amount| amount.is_finite() && amount >= 0.0) {
            return Err("an amount under `planning` is negative or not a number".into());
        }
        if rules.settle_seconds.max(rules.boot_seconds) > MAX_WAIT_SECONDS
            || rules
                .poll_ms
                .max(rules.request_interval_ms)
                .max(rules.create_interval_ms)
                > MAX_INTERVAL_MS
        {
            return Err(
                "under `provision`, a wait may last a day and an interval ten minutes, and no more"
                    .into(),
            );
        }
        if [&self.title, &self.version]
            .iter()
            .any(|label| label.chars().count() > MAX_LABEL_CHARS)
        {
            return Err(format!(
                "its title or version is over {MAX_LABEL_CHARS} characters"
            ));
        }
        if self.origins.len() > MAX_ORIGINS {
            return Err(format!("it has over {MAX_ORIGINS} origins"));
        }
        Ok(())
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|declared| declared == feature)
    }

    /// The variable that redirects this plugin's requests.
    pub fn endpoint_variable(&self) -> String {
        Self::endpoint_variable_of(&self.name)
    }

    #[doc(hidden)]
    pub fn endpoint_variable_of(name: &str) -> String {
        format!("ALOFT_{}_ENDPOINT", name.to_uppercase().replace('-', "_"))
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.aliases
            .iter()
            .chain([&self.name])
            .any(|known| known.eq_ignore_ascii_case(name))
    }
}
