//! The plugins that there are. A broken one keeps its name, so that a config that names it stays valid
//! and a command that needs it says what is wrong.

use std::fs::File;
use std::path::Path;

use aloft_engine::Result;
use aloft_provider::manifest::ProvisionRules;
use aloft_provider::{Manifest, text};
use aloft_sandbox::{PluginFile, unusable};
use aloft_task::Clouds;

use crate::precedence::share_a_name;
use crate::store::Store;
use crate::{BundledPlugin, Permission, PluginInfo, Plugins, source};

/// One plugin, which has not been run.
pub struct Entry {
    pub file: PluginFile,
    pub info: PluginInfo,
}

/// Every plugin, bundled or installed.
pub struct Roster {
    /// The bundled ones first, so that those win a tie in price.
    pub entries: Vec<Entry>,
    pub ignored: Vec<String>,
    /// About bundled plugins that are left out, since an installed one had their name first.
    pub displaced: Vec<String>,
}

impl Roster {
    /// Reads the grants, and no installed component.
    pub fn read(plugins: &Plugins<'_>) -> Result<Self> {
        let mut roster = Self {
            entries: plugins.bundled()?,
            ignored: Vec::new(),
            displaced: Vec::new(),
        };
        let store = plugins.store();
        match store.names() {
            Ok(names) => {
                for name in names {
                    let entry = plugins
                        .installed(&name, &roster.entries)
                        .unwrap_or_else(|why| plugins.broken(&name, why));
                    roster.add(entry, store.has_grant(&name));
                }
            }
            Err(cause) => roster.ignored.push(format!(
                "no installed plugin is loaded: cannot read {}: {cause}",
                store.0.display()
            )),
        }
        Ok(roster)
    }

    /// [`Self::clouds`], which reads no manifest unless a plugin has been installed.
    pub fn read_clouds(plugins: &Plugins<'_>) -> Result<Clouds> {
        if plugins.store().names().is_ok_and(|names| !names.is_empty()) {
            return Ok(Self::read(plugins)?.clouds());
        }
        let bundled = plugins.installation.bundle().plugins;
        Ok(Clouds(bundled.iter().map(BundledPlugin::cloud).collect()))
    }

    /// A file with no grant was only put in the folder, and takes no other plugin's place.
    fn add(&mut self, entry: Entry, has_grant: bool) {
        let name = &entry.info.name;
        let keeps_the_name = |other: &&Entry| {
            other.file.manifest.is_called(name) && !(other.info.bundled && has_grant)
        };
        if let Some(namesake) = self.entries.iter().find(keeps_the_name) {
            self.ignored.push(format!(
                "the installed {name} plugin is ignored, since the {} plugin has that name; \
                 `aloft plugin remove {name}` deletes it",
                namesake.info.name
            ));
            return;
        }
        let may_replace = entry.info.permissions.contains(&Permission::ReplaceBundled);
        let is_replaced = |other: &Entry| may_replace && other.info.name == *name;
        // Wholly, since two plugins on one account would each take the other's machines for lost.
        let is_displaced = |other: &mut Entry| {
            other.info.bundled
                && !is_replaced(other)
                && share_a_name(&other.file.manifest, &entry.file.manifest)
        };
        for bundled in self.entries.extract_if(.., is_displaced) {
            self.displaced.push(format!(
                "aloft now bundles {}, and your own {name} plugin stays in use in its place. \
                 To switch, end its clusters and run `aloft plugin remove {name}`.",
                bundled.info.name
            ));
        }
        match self.entries.iter().position(is_replaced) {
            Some(place) => self.entries[place] = entry,
            None => self.entries.push(entry),
        }
    }

    /// The names that a task file or a config may use.
    pub fn clouds(&self) -> Clouds {
        let manifests = manifests(&self.entries);
        Clouds(manifests.into_iter().map(Into::into).collect())
    }

    /// About plugins that are broken or ignored.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Entry { info, .. } in &self.entries {
            if let Some(problem) = &info.problem {
                warnings.push(unusable(&info.name, problem).message);
            }
        }
        warnings.extend_from_slice(&self.ignored);
        warnings
    }
}

impl Plugins<'_> {
    pub(crate) fn store(&self) -> Store {
        Store(self.folders.plugins())
    }

    fn installed(&self, name: &str, others: &[Entry]) -> std::result::Result<Entry, String> {
        let store = self.store();
        let grant = store.grant(name)?;
        let unreadable = |cause| format!("its file cannot be read: {cause}");
        // Held open, so that an upgrade does not pull it from under a command that is running.
        let component = File::open(store.component(name)).map_err(unreadable)?;
        if component.metadata().map_err(unreadable)?.len() != grant.size {
            return Err(PluginFile::CHANGED.into());
        }
        let file = PluginFile::stored(component, grant.digest, grant.manifest)
            .map_err(|cause| cause.to_string())?;
        if file.manifest.name != name {
            return Err(format!(
                "its files are those of the {} plugin",
                file.manifest.name
            ));
        }
        let asked = Permission::of_file(&file);
        if let Some(more) = asked.difference(&grant.permissions).next() {
            return Err(format!("it asks to {more}, which was not granted"));
        }
        // It was held against the bundled plugins at its install, and a later one has no say.
        let may_replace = grant.permissions.contains(&Permission::ReplaceBundled);
        let rivals: Vec<&Manifest> = others
            .iter()
            .filter(|other| !other.info.bundled || (may_replace && other.info.name == name))
            .map(|other| &other.file.manifest)
            .collect();
        self.admit(&file.manifest, &rivals)?;
        let info = PluginInfo {
            permissions: grant.permissions,
            source: Some(text::printable(&grant.source)),
            files: store.files(name),
            index: grant.index,
            publisher: grant.publisher,
            ..PluginInfo::of_file(&file)
        };
        Ok(Entry { file, info })
    }

    /// Its stand-in has no origin, credential or grant, and is in no plan that does not name it.
    fn broken(&self, name: &str, why: String) -> Entry {
        let store = self.store();
        let grant = store.grant(name).unwrap_or_default();
        let granted = Manifest::parse(&grant.manifest).ok();
        let aliases = granted.iter().flat_map(|it| it.aliases.clone()).collect();
        let known = granted.or_else(|| manifest_in(&store.component(name)));
        let known = Manifest {
            name: name.into(),
            ..known.unwrap_or_default()
        };
        let info = PluginInfo {
            permissions: grant.permissions,
            files: store.files(name),
            problem: Some(why.clone()),
            index: grant.index,
            publisher: grant.publisher,
            ..PluginInfo::new(&known, &grant.digest)
        };
        let stand_in = Manifest {
            name: known.name,
            title: known.title,
            aliases,
            config_keys: known.config_keys,
            only_when_named: true,
            provision: ProvisionRules {
                unavailable: Some(why.clone()),
                ..ProvisionRules::default()
            },
            ..Manifest::default()
        };
        Entry {
            file: PluginFile::unusable(stand_in, why),
            info,
        }
    }
}

fn manifest_in(component: &Path) -> Option<Manifest> {
    let bytes = source::read(component).ok()?;
    Some(PluginFile::new(bytes).ok()?.manifest)
}

pub(crate) fn manifests(entries: &[Entry]) -> Vec<&Manifest> {
    entries.iter().map(|entry| &entry.file.manifest).collect()
}
