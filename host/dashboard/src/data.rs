//! What the pages read, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use aloft_controller::{ManagedJob, Pool, Role, Service};
use aloft_engine::{Error, Result};
use aloft_library::controllers::IfStopped;
use aloft_library::team::Whose;
use aloft_library::{Aloft, limits, managed_jobs, pools, services};
use aloft_views as views;

use crate::charts::Day;
use crate::listing::Listing;
use crate::pages;
use crate::site::Site;
use crate::sources::Reading;

/// For this computer's records, and for the controllers.
pub(crate) const OFTEN: Duration = Duration::from_secs(2);
/// For nodes.
pub(crate) const SOMETIMES: Duration = Duration::from_secs(10);
/// For the clouds.
pub(crate) const RARELY: Duration = Duration::from_secs(60);
const DAYS_SHOWN: u32 = 30;

/// Some things, and the same as a list.
pub(crate) struct Listed<T> {
    pub all: Vec<T>,
    pub listing: Listing,
}

pub(crate) struct Money {
    pub spend: views::Spend,
    /// How the budget that holds differs from the config.
    pub drift: Option<String>,
}

impl Site {
    /// As last recorded. [`Self::ask_clouds`] keeps that fresh.
    pub async fn clusters(&self) -> Reading<Listed<views::Cluster>> {
        let has_team = self.has_team;
        let load = async move |aloft: &Aloft| {
            let all = cluster_views(aloft).await?;
            let listing = pages::clusters::listing(&all, has_team);
            Ok(Listed { all, listing })
        };
        let (clusters, _) = tokio::join!(
            self.sources.read("clusters", OFTEN, load),
            self.ask_clouds()
        );
        clusters
    }

    /// Brings the records up to date, as `status -r` does, and mends nothing. Gives what could not be asked.
    pub async fn ask_clouds(&self) -> Reading<Vec<String>> {
        let load = async |aloft: &Aloft| {
            let engine = &aloft.engine;
            let mut failures = engine.refresh(engine.load_all().await?).await?;
            engine.check_autostops(&engine.load_all().await?).await?;
            failures.extend(engine.refresh_volumes(&engine.volumes().await?).await);
            let stale = |error: Error| format!("{error}; what is shown is as last recorded");
            Ok(failures
                .into_iter()
                .map(stale)
                .chain(aloft.refresh_work_costs().await?)
                .collect())
        };
        self.sources.read("clouds", RARELY, load).await
    }

    pub async fn money(&self) -> Reading<Money> {
        let load = async |aloft: &Aloft| {
            let engine = &aloft.engine;
            let standing = limits::standing(engine, &engine.load_all().await?).await?;
            Ok(Money {
                spend: views::Spend::new(
                    &engine.spend()?,
                    &engine.costs_this_month()?,
                    standing.budget.as_ref(),
                ),
                drift: standing.drift,
            })
        };
        self.sources.read("money", OFTEN, load).await
    }

    pub async fn days(&self) -> Reading<Vec<Day>> {
        let load = async |aloft: &Aloft| {
            let days = aloft.engine.costs_by_day(DAYS_SHOWN)?.into_iter();
            Ok(days
                .map(|(at, costs)| (at as f64 / 1000.0, costs))
                .collect())
        };
        self.sources.read("days", RARELY, load).await
    }

    /// The newest first.
    pub async fn jobs(&self) -> Reading<pages::jobs::Jobs> {
        let load = async |aloft: &Aloft| {
            let all: Vec<ManagedJob> = managed_jobs::list(aloft, IfStopped::Fail).await?;
            Ok(pages::jobs::Jobs::new(all))
        };
        self.sources.read("jobs", OFTEN, load).await
    }

    /// With the URL of each, by its name.
    pub async fn services(&self) -> (Reading<Listed<Service>>, Reading<BTreeMap<String, String>>) {
        let list = async |aloft: &Aloft| {
            services::matching(aloft, Whose::Everyones, &[], IfStopped::Fail).await
        };
        let load = async move |aloft: &Aloft| {
            let all = list(aloft).await?;
            let listing = pages::services::listing(&all);
            Ok(Listed { all, listing })
        };
        let services = self.sources.read("services", OFTEN, load).await;
        let all = services.get().map(|it| it.all.clone()).unwrap_or_default();
        let key = format!(
            "endpoints of {:?}",
            Vec::from_iter(all.iter().map(|it| (&it.name, it.port)))
        );
        let load = async move |aloft: &Aloft| {
            let urls = aloft.controller(Role::Serve).endpoints(&all).await?;
            Ok(all.into_iter().map(|it| it.name).zip(urls).collect())
        };
        (services, self.sources.read(key, RARELY, load).await)
    }

    pub async fn pools(&self) -> Reading<Listed<Pool>> {
        let load = async |aloft: &Aloft| {
            let all = pools::matching(aloft, Whose::Everyones, &[], IfStopped::Fail).await?;
            let listing = pages::pools::listing(&all);
            Ok(Listed { all, listing })
        };
        self.sources.read("pools", OFTEN, load).await
    }

    pub async fn volumes(&self) -> Reading<Listed<views::Volume>> {
        let load = async |aloft: &Aloft| {
            let used = aloft.engine.volumes().await?;
            let all = Vec::from_iter(used.iter().map(|it| views::Volume::in_use(it, false)));
            let listing = pages::volumes::listing(&all);
            Ok(Listed { all, listing })
        };
        let (volumes, _) =
            tokio::join!(self.sources.read("volumes", OFTEN, load), self.ask_clouds());
        volumes
    }
}

/// The newest first.
pub(crate) async fn cluster_views(aloft: &Aloft) -> Result<Vec<views::Cluster>> {
    let engine = &aloft.engine;
    let clusters = engine.load_all().await?;
    let (users, problems) = (engine.users_of_clusters()?, engine.autostop_problems()?);
    let limits = engine.limits(&clusters).await?;
    let view = |cluster: &aloft_engine::Cluster| {
        let name = &cluster.name;
        let user = users.get(name).map_or(engine.user(), String::as_str);
        views::Cluster::new(cluster, user, problems.get(name), limits.get(name))
    };
    Ok(clusters.iter().rev().map(view).collect())
}
