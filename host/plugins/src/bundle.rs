//! What is built into aloft. It is handed in, so that this crate compiles without waiting for it.

use aloft_engine::Result;
use aloft_sandbox::{PluginFile, Prepared};
use aloft_task::InstalledCloud;

use crate::{Entry, PluginInfo, Plugins, faulty_build};

/// Each file of a project: its path, and its content.
type Project = &'static [(&'static str, &'static str)];

pub struct Bundle {
    pub plugins: Vec<BundledPlugin>,
    pub rust_scaffold: Project,
    pub python_scaffold: Project,
}

pub struct BundledPlugin {
    pub name: &'static str,
    /// With the name, these are all that a config or a task file is checked against.
    pub aliases: &'static [&'static str],
    pub config_keys: &'static [&'static str],
    pub file: Prepared,
}

impl BundledPlugin {
    pub(crate) fn cloud(&self) -> InstalledCloud {
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        InstalledCloud {
            name: self.name.to_owned(),
            aliases: owned(self.aliases),
            config_keys: owned(self.config_keys),
        }
    }

    fn entry(&self) -> Result<Entry> {
        let file =
            PluginFile::prepared(self.file).map_err(|cause| faulty_build(self.name, &cause))?;
        let info = PluginInfo {
            bundled: true,
            ..PluginInfo::of_file(&file)
        };
        Ok(Entry { file, info })
    }
}

impl Plugins<'_> {
    pub(crate) fn bundled(&self) -> Result<Vec<Entry>> {
        let bundle = self.installation.bundle();
        bundle.plugins.iter().map(BundledPlugin::entry).collect()
    }

    /// The name of the bundled plugin that has this name or alias.
    pub(crate) fn bundled_called(&self, name: &str) -> Option<String> {
        let mut bundled = self.bundled().ok()?.into_iter();
        let found = bundled.find(|entry| entry.file.manifest.is_called(name))?;
        Some(found.info.name)
    }

    pub(crate) fn is_bundled(&self, name: &str) -> bool {
        let bundle = self.installation.bundle();
        bundle.plugins.iter().any(|plugin| plugin.name == name)
    }
}
