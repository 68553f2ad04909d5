//! The task that the live test launches, and what that may cost.

use std::fs;
use std::time::Duration;

use aloft_engine::{Error, ErrorKind, Launch, LaunchOptions, NeededKey, Result};
use aloft_planner::Candidate as Place;
use aloft_plugins::{Candidate, TestOptions};
use aloft_provider::manifest::PortMode;
use aloft_provider::{Accelerator, Manifest};
use aloft_state::random_id;
use aloft_task::{Overrides, Reader, Task};
use tempfile::TempDir;

use super::Agreed;
use crate::assembly::TestedCloud;
use crate::{Aloft, Setup};

/// No image has a service on these, and no system hands them out to connections.
const FIRST_PORT: u16 = 24_000;
const PORT_COUNT: u32 = 6000;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The cluster that is to be, on an engine that has only the tested cloud.
pub(super) struct Subject {
    pub aloft: Aloft,
    pub manifest: Manifest,
    pub cluster: String,
    /// Text that shows that an answer comes from this cluster.
    pub token: String,
    /// None on a cloud that opens no ports.
    pub port: Option<u16>,
    task: Task,
    region_or_zone: Option<String>,
    _scratch: TempDir,
}

/// The machine that the launch would try first.
#[derive(Clone)]
pub struct LaunchQuote {
    pub cluster: String,
    pub instance_type: String,
    pub accelerator: Option<Accelerator>,
    pub region: String,
    pub hourly_price: Option<f64>,
    /// That of the same machine in its dearest place, since the cheapest often has no room or quota.
    pub failover_price: Option<f64>,
    pub warnings: Vec<String>,
    /// Autostop is checked only with consent to send this to the node.
    pub needed_key: Option<NeededKey>,
    cannot_end_itself: bool,
}

/// What the user has agreed to.
pub(super) struct Terms {
    price_limit: PriceLimit,
    pub send_key: bool,
    pub why_no_autostop: Option<String>,
}

#[derive(Clone, Copy)]
enum PriceLimit {
    Any,
    AtMost(f64),
    /// The user was shown no price, as on a cluster of their own. That is no yes to one that has any.
    Unpriced,
}

impl Terms {
    pub fn new(quote: LaunchQuote, max_price: Option<f64>, agreed: &Agreed) -> Self {
        let price_limit = match max_price.or(quote.failover_price) {
            Some(price) if price.is_finite() => PriceLimit::AtMost(price),
            Some(_) => PriceLimit::Any,
            None => PriceLimit::Unpriced,
        };
        let why_no_autostop = match quote.needed_key {
            Some(_) if agreed.send_key => None,
            Some(key) => Some(format!("the node needs your {}: add --send-key", key.name)),
            None if quote.cannot_end_itself => Some("its machines cannot end themselves".into()),
            None => None,
        };
        Self {
            price_limit,
            send_key: agreed.send_key,
            why_no_autostop,
        }
    }
}

impl PriceLimit {
    fn admits(self, place: &Place) -> bool {
        match (self, place.hourly_price()) {
            (Self::Any, _) | (Self::Unpriced, None) => true,
            (Self::AtMost(most), Some(price)) => price <= most,
            (Self::AtMost(_), None) | (Self::Unpriced, Some(_)) => false,
        }
    }
}

impl Subject {
    /// Runs no plugin and makes no request.
    pub fn new(
        setup: &Setup,
        candidate: &Candidate,
        options: &TestOptions,
        gpus: Option<&str>,
    ) -> Result<Self> {
        let token = random_id(12);
        let scratch = scratch_with_workdir(&token)
            .map_err(|cause| Error::file("write to", &std::env::temp_dir(), &cause))?;
        let aloft = setup.clone().assemble_for(Some(TestedCloud {
            entry: aloft_plugins::entry_of(candidate)?,
            own_cache: (!candidate.is_present).then(|| scratch.path().join("cache")),
        }))?;
        aloft.config_faults.require_none()?;
        let manifest = aloft.engine.manifest(&candidate.info.name)?.clone();
        let port = (manifest.ports != PortMode::None).then(random_port);

        let mut resources = vec![("infra", manifest.name.clone())];
        resources.extend(port.map(|port| ("ports", port.to_string())));
        resources.extend(gpus.map(|gpus| ("accelerators", gpus.to_owned())));
        match &options.instance_type {
            Some(name) => resources.push(("instance_type", name.clone())),
            // A cloud's default size is far above its cheapest.
            None if gpus.is_none() => {
                resources.extend([("cpus", "0.25+".into()), ("memory", "0.5+".into())]);
            }
            None => {}
        }
        let overrides = Overrides {
            resources,
            workdir: Some(scratch.path().join("workdir").display().to_string()),
            ..Overrides::default()
        };
        let reader = Reader {
            clouds: &aloft.clouds,
            overrides: &overrides,
        };
        let task = reader.command(None)?.tasks.remove(0);
        Ok(Self {
            aloft,
            manifest,
            cluster: format!("live-test-{}", random_id(6)),
            token,
            port,
            task,
            region_or_zone: options.region.clone(),
            _scratch: scratch,
        })
    }

    /// Plans the launch, and buys nothing.
    pub async fn quote(&self) -> Result<LaunchQuote> {
        let task = self.first_task().await?;
        let launch = self.prepare(task.clone(), false).await?;
        let first = &launch.candidates()[0];
        let places = launch.candidates().iter();
        let alike = places.filter(|place| place.instance_type() == first.instance_type());
        let (needed_key, cannot_end_itself) = match self.prepare(task, true).await {
            Ok(with_down) => (with_down.needed_keys().pop(), false),
            Err(mut refusal) if refusal.kind == ErrorKind::Unsupported => {
                (refusal.details.needed_keys.pop(), true)
            }
            Err(error) => return Err(error),
        };
        Ok(LaunchQuote {
            cluster: self.cluster.clone(),
            instance_type: first.instance_type().to_owned(),
            accelerator: first.accelerator().cloned(),
            region: first.region().to_owned(),
            hourly_price: first.hourly_price(),
            failover_price: alike.filter_map(Place::hourly_price).reduce(f64::max),
            warnings: launch.warnings.clone(),
            needed_key,
            cannot_end_itself,
        })
    }

    /// Plans anew, since the suite has taken a while. It may fail over, but not above the agreed price.
    pub async fn launch_on(&self, terms: &Terms) -> Result<Launch> {
        let mut task = self.first_task().await?;
        if let PriceLimit::AtMost(most) = terms.price_limit {
            for resources in &mut task.resources.alternatives {
                resources.max_hourly_cost = Some(most);
            }
        }
        let mut launch = self.prepare(task, false).await?;
        launch.rearrange(|places| places.retain(|place| terms.price_limit.admits(place)));
        Ok(launch)
    }

    /// A job for the cluster once it is up.
    pub fn job(&self, run: &str) -> Task {
        let mut task = self.task.clone();
        task.run = Some(run.to_owned());
        task
    }

    /// How long the cloud gets to open a port, or to end a machine.
    pub fn wait_limit(&self) -> Duration {
        Duration::from_secs(self.manifest.provision.boot_seconds).min(LONGEST_WAIT)
    }

    /// Its job prints the token only if the workdir was sent and `setup` has run.
    async fn first_task(&self) -> Result<Task> {
        let mut task = self.job("cat ~/copy-of-token");
        task.setup = Some("cp token ~/copy-of-token".into());
        let Some(name) = &self.region_or_zone else {
            return Ok(task);
        };
        let catalog = self.aloft.engine.catalog(&self.manifest.name).await?;
        let is_region = catalog.places().iter().any(|place| place.region == *name);
        for resources in &mut task.resources.alternatives {
            if is_region {
                resources.region = Some(name.clone());
            } else {
                resources.zone = Some(name.clone());
            }
        }
        Ok(task)
    }

    async fn prepare(&self, task: Task, with_down: bool) -> Result<Launch> {
        let mut options = LaunchOptions::default();
        options.cluster = Some(self.cluster.clone());
        options.clouds = vec![self.manifest.name.clone()];
        options.down = with_down;
        self.aloft.engine.prepare_launch(task, options).await
    }
}

fn scratch_with_workdir(token: &str) -> std::io::Result<TempDir> {
    let scratch = tempfile::tempdir()?;
    let workdir = scratch.path().join("workdir");
    fs::create_dir(&workdir)?;
    fs::write(workdir.join("token"), token)?;
    fs::write(workdir.join("listen.py"), include_str!("listen.py"))?;
    Ok(scratch)
}

/// The node may be this very machine, where a usual port may be taken.
fn random_port() -> u16 {
    let random = u32::from_str_radix(&random_id(6), 16).unwrap_or_default();
    FIRST_PORT + (random % PORT_COUNT) as u16
}
