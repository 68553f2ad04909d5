//! Choosing clusters, buckets and volumes by name or pattern.

use std::collections::HashMap;

use aloft_engine::{Cluster, Engine, Error, Event, KnownBucket, Result, VolumeUse};
use aloft_provider::text;
use globset::Glob;

use crate::Aloft;
use crate::team::Whose;

impl Aloft {
    /// The names of the clusters that `patterns` mean, for [`Aloft::down`] and its like. With no
    /// pattern, all.
    ///
    /// A plain name that matches nothing draws a warning, or an error if nothing matches at all. A
    /// controller is included only if it is named in full, since its work ends with it. So is a
    /// teammate's cluster.
    pub fn select(&self, patterns: &[String]) -> Result<Vec<String>> {
        self.select_of(Whose::Own, patterns)
    }

    #[doc(hidden)]
    pub fn select_of(&self, whose: Whose, patterns: &[String]) -> Result<Vec<String>> {
        let clusters = self.engine.clusters()?;
        let mut known: Vec<String> = clusters
            .iter()
            .map(|cluster| cluster.name.clone())
            .collect();
        // These fail one by one, unless they are purged, and so are never passed over as done.
        known.extend(self.engine.unreadable_clusters()?);
        let users = self.engine.users_of_clusters()?;
        known.retain(|name| whose.admits(&self.engine, patterns, name, users.get(name)));
        let absent = |name: &str| self.engine.no_such_cluster(name);
        let mut names = by_patterns(&self.engine, known, |name| name, patterns, absent)?;
        for Cluster { name, control, .. } in &clusters {
            if control.is_some() && names.contains(name) && !patterns.contains(name) {
                names.retain(|other| other != name);
                self.warn(format!(
                    "{name} is left as it is, with its work; name it to include it"
                ));
            }
        }
        Ok(names)
    }

    /// The clusters that `patterns` mean, as last recorded. With no pattern, all. A teammate's is
    /// included only if it is named in full.
    pub fn status(&self, patterns: &[String]) -> Result<Vec<Cluster>> {
        self.status_of(Whose::Own, patterns)
    }

    #[doc(hidden)]
    pub fn status_of(&self, whose: Whose, patterns: &[String]) -> Result<Vec<Cluster>> {
        let users = self.engine.users_of_clusters()?;
        clusters(&self.engine, whose, &users, patterns)
    }
}

/// The clusters on record that `patterns` mean. With no pattern, all. `users` are as
/// [`Engine::users_of_clusters`] gives them.
pub fn clusters(
    engine: &Engine,
    whose: Whose,
    users: &HashMap<String, String>,
    patterns: &[String],
) -> Result<Vec<Cluster>> {
    let mut clusters = engine.clusters()?;
    clusters.retain(|it| whose.admits(engine, patterns, &it.name, users.get(&it.name)));
    let absent = |name: &str| engine.no_such_cluster(name);
    by_patterns(engine, clusters, |cluster| &cluster.name, patterns, absent)
}

/// The buckets on record that `patterns` mean. With no pattern, all of one's own.
pub fn buckets(engine: &Engine, patterns: &[String]) -> Result<Vec<KnownBucket>> {
    let absent = |name: &str| {
        Error::invalid(
            format!("no bucket on record is named `{}`", text::printable(name)),
            "`aloft storage ls` lists them",
        )
    };
    let mut buckets = engine.buckets()?;
    buckets.retain(|it| Whose::Own.admits(engine, patterns, &it.bucket.name, it.user.as_ref()));
    by_patterns(
        engine,
        buckets,
        |known| &known.bucket.name,
        patterns,
        absent,
    )
}

/// The volumes on record that `patterns` mean. With no pattern, all.
pub async fn volumes(engine: &Engine, whose: Whose, patterns: &[String]) -> Result<Vec<VolumeUse>> {
    let absent = |name: &str| {
        Error::invalid(
            format!("no volume is named `{}`", text::printable(name)),
            "`aloft volumes ls` lists them",
        )
    };
    let mut volumes = engine.volumes().await?;
    volumes.retain(|it| whose.admits(engine, patterns, &it.volume.name, it.volume.user.as_ref()));
    by_patterns(engine, volumes, |it| &it.volume.name, patterns, absent)
}

/// With no pattern, all. `absent` describes a plain name that matches nothing.
pub(crate) fn by_patterns<T>(
    engine: &Engine,
    mut all: Vec<T>,
    name_of: fn(&T) -> &String,
    patterns: &[String],
    absent: impl Fn(&str) -> Error,
) -> Result<Vec<T>> {
    if patterns.is_empty() {
        return Ok(all);
    }
    let mut matchers = Vec::new();
    let mut misses = Vec::new();
    for pattern in patterns {
        let is_plain_name = !pattern.contains(['*', '?', '[', '{']);
        match Glob::new(pattern) {
            Ok(_) if is_plain_name && all.iter().all(|one| name_of(one) != pattern) => {
                misses.push(absent(pattern));
            }
            Ok(glob) => matchers.push(glob.compile_matcher()),
            Err(cause) => misses.push(Error::invalid(
                cause.to_string(),
                "a pattern may use * ? and [...]",
            )),
        }
    }
    all.retain(|one| {
        matchers
            .iter()
            .any(|matcher| matcher.is_match(name_of(one)))
    });
    pass_over(engine, misses, !all.is_empty())?;
    Ok(all)
}

/// What is not there must not keep the rest billing, so each miss is only a warning. With nothing
/// else to act on, the first is the command's error.
pub(crate) fn pass_over(engine: &Engine, misses: Vec<Error>, has_others: bool) -> Result<()> {
    let mut misses = misses.into_iter();
    let failure = if has_others { None } else { misses.next() };
    for miss in misses {
        engine.emit(Event::Warning(format!("{miss}; {}", miss.hint)));
    }
    failure.map_or(Ok(()), Err)
}
