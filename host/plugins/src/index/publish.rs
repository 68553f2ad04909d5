//! Signing a plugin, and adding it to an index's folder.

use std::path::{Path, PathBuf};

use aloft_engine::{Error, Result};

use super::address::read_file;
use super::key::SigningKey;
use super::listing::Listing;
use super::{Indexes, Release, Version, write_for_all};
use crate::store::lock_folder;

pub struct PublishOptions {
    /// The index. It is made if there is none.
    pub folder: PathBuf,
    /// With none, the user's own, which is made at its first use.
    pub key_file: Option<PathBuf>,
    /// With none, this aloft's version, as the plugin has been tried with no older one.
    pub min_aloft: Option<Version>,
}

pub struct Published {
    pub release: Release,
    /// Its copy in the index.
    pub file: PathBuf,
    pub key_file: PathBuf,
}

impl Indexes<'_> {
    /// Runs nothing. A version that has been published can be signed again, but never changed.
    pub fn publish(&self, source: &Path, options: PublishOptions) -> Result<Published> {
        let plugin = self.plugins.open_current(source)?;
        let folder = &options.folder;
        require_folder(folder)?;
        let manifest = &plugin.file.manifest;
        let version = manifest.version.parse::<Version>().map_err(|why| {
            let message = format!("cannot publish {}: {why}", manifest.name);
            Error::invalid(
                message,
                "correct `version` in its manifest, and build it again",
            )
        })?;
        if let Err(why) = self.plugins.admit_beside_others(manifest) {
            self.warn(format!("this aloft would refuse to install it: {why}"));
        }
        let key_file = match options.key_file {
            Some(given) => given,
            None => self.own_key_file()?,
        };
        let release = Release::sign(
            manifest,
            version,
            plugin.info.digest.clone(),
            options.min_aloft.unwrap_or_else(Version::of_aloft),
            &SigningKey::read(&key_file)?,
        );

        let _lock = lock_folder(folder)?;
        let listing_file = folder.join(Listing::FILE);
        let mut listing = read_listing(&listing_file)?;
        self.check_against(&listing, &release)?;
        listing.insert(release.clone());
        // The file goes first, so that the index never lists one that is not there.
        let file = folder.join(release.file_name());
        write_for_all(&file, plugin.bytes()?)?;
        write_for_all(&listing_file, listing.to_text().as_bytes())?;
        Ok(Published {
            release,
            file,
            key_file,
        })
    }

    fn own_key_file(&self) -> Result<PathBuf> {
        let path = self.plugins.folders.data.join("publisher.key");
        if SigningKey::create_if_missing(&path)? {
            self.warn(format!(
                "back up your new signing key, and keep it secret: {}",
                path.display()
            ));
        }
        Ok(path)
    }

    fn check_against(&self, listing: &Listing, new: &Release) -> Result<()> {
        let Release { name, version, .. } = new;
        let earlier = || listing.releases.iter().filter(|old| old.name == *name);
        if earlier().any(|old| old.version == *version && old.digest != new.digest) {
            return Err(Error::invalid(
                format!("{name} {version} is already in the index, as another file"),
                "a release never changes; raise `version` in the manifest, and build it again",
            ));
        }
        if let Some(last) = earlier().next_back()
            && last.publisher != new.publisher
        {
            self.warn(format!(
                "{name} {} was signed with another key, so its users will need --allow-new-key; \
                 if you have that key, publish again with --key FILE",
                last.version
            ));
        }
        Ok(())
    }
}

fn require_folder(folder: &Path) -> Result<()> {
    if !folder.to_string_lossy().contains("://") && !folder.is_file() {
        return Ok(());
    }
    Err(Error::invalid(
        "--index must be a folder on this computer",
        "publish to a folder, and then copy that to your web server",
    ))
}

fn read_listing(path: &Path) -> Result<Listing> {
    if !path.exists() {
        return Ok(Listing::empty());
    }
    let bytes = read_file(path, Listing::MAX_BYTES);
    bytes
        .and_then(|bytes| Listing::parse(&bytes))
        .map_err(|why| {
            Error::invalid(
                format!("cannot add to {}: {why}", path.display()),
                "restore that file, or publish to another folder; nothing was changed",
            )
        })
}
