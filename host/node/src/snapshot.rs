//! The list of what is to be sent from a file or folder on this machine.

use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aloft_agent::protocol::{Entry, EntryKind};
use ignore::WalkBuilder;

use crate::{NodeError, Result};

const OWN_IGNORE_FILE: &str = ".skyignore";
const GIT_FOLDER: &str = ".git";

pub struct Snapshot {
    pub(crate) root: PathBuf,
    pub(crate) entries: Vec<Entry>,
}

impl Snapshot {
    /// Follows `source` if it is a link, but no link below it. Leaves out the `private` folders.
    pub fn take(source: &Path, private: &[PathBuf]) -> Result<Self> {
        let root = fs::canonicalize(source).map_err(NodeError::file("read", source))?;
        let private: Vec<PathBuf> = private.iter().filter_map(|folder| fs::canonicalize(folder).ok()).collect();
        let has_own_rules = root.join(OWN_IGNORE_FILE).is_file();
        let mut walk = WalkBuilder::new(&root);
        walk.standard_filters(false).require_git(false).git_ignore(!has_own_rules).git_exclude(!has_own_rules);
        if has_own_rules {
            walk.add_custom_ignore_filename(OWN_IGNORE_FILE);
        }
        walk.filter_entry(move |entry| {
            !private.iter().any(|folder| folder.as_os_str() == entry.path().as_os_str())
                && entry.path().parent().is_none_or(|parent| !parent.ends_with(GIT_FOLDER))
        });
        let mut snapshot = Self { root, entries: Vec::new() };
        for repository in snapshot.add(&walk)? {
            // Rules such as `logs/` or `*.pack` are not meant for git's own files.
            snapshot.add(WalkBuilder::new(repository).standard_filters(false))?;
        }
        Ok(snapshot)
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.entries.first(), Some(Entry { kind: EntryKind::Folder { .. }, .. }))
    }

    pub fn total_bytes(&self) -> u64 {
        self.entries.iter().map(size).sum()
    }

    /// Returns git's folders among those added.
    fn add(&mut self, walk: &WalkBuilder) -> Result<Vec<PathBuf>> {
        let mut repositories = Vec::new();
        for found in walk.build() {
            let unreadable = |cause: &dyn std::fmt::Display| {
                NodeError::local(format!("cannot read {cause}"), "make it readable, or list it in .skyignore")
            };
            let found = found.map_err(|cause| unreadable(&cause))?;
            let metadata = match found.metadata() {
                Err(cause) if cause.io_error().is_some_and(|cause| cause.kind() == std::io::ErrorKind::NotFound) => {
                    continue;
                }
                metadata => metadata.map_err(|cause| unreadable(&cause))?,
            };
            if metadata.is_dir() && found.file_name() == GIT_FOLDER {
                repositories.push(found.path().to_owned());
            }
            let below = found.path().as_os_str().as_bytes().get(self.root.as_os_str().len()..).unwrap_or_default();
            let path = below.strip_prefix(b"/").unwrap_or(below).to_vec().into();
            self.entries.extend(kind(found.path(), &metadata)?.map(|kind| Entry { path, kind }));
        }
        Ok(repositories)
    }
}

pub(crate) fn size(entry: &Entry) -> u64 {
    if let EntryKind::File { size, .. } = entry.kind { size } else { 0 }
}

/// None for a socket, a pipe or a device, which mean nothing on another machine.
fn kind(path: &Path, metadata: &Metadata) -> Result<Option<EntryKind>> {
    let mode = metadata.mode() & 0o7777;
    Ok(if metadata.is_dir() {
        Some(EntryKind::Folder { mode })
    } else if metadata.is_symlink() {
        Some(EntryKind::Link {
            to: fs::read_link(path).map_err(NodeError::file("read", path))?.into_os_string().into_vec().into(),
        })
    } else {
        metadata.is_file().then(|| EntryKind::File {
            mode,
            size: metadata.len(),
            modified_seconds: metadata.mtime(),
            modified_nanos: metadata.mtime_nsec() as u32,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let snapshot = Snapshot::take(folder.path(), &[folder.path().join("private")]).unwrap();
        let files = snapshot.entries.iter().filter(|entry| matches!(entry.kind, EntryKind::File { .. }));
        let mut names: Vec<String> = files.map(|entry| String::from_utf8(entry.path.to_vec()).unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn gitignore_follows_gits_rules_and_spares_the_repository() {
        let rules = [
            (".gitignore", "\u{feff}*.log\r\n!keep.log\r\n/top\r\nlogs/\r\n"),
            ("sub/.gitignore", "local\n"),
            (".git/info/exclude", "secret\n"),
        ];
        let others = [
            "a.log",
            "keep.log",
            "top",
            "sub/top",
            "sub/local",
            "local",
            "secret",
            "logs/x",
            ".git/logs/HEAD",
            "private/key",
        ]
        .map(|name| (name, ""));
        let expected =
            [".git/info/exclude", ".git/logs/HEAD", ".gitignore", "keep.log", "local", "sub/.gitignore", "sub/top"];
        assert_eq!(sent(&[&rules[..], &others].concat()), expected);
    }

    #[test]
    fn skyignore_alone_applies_where_there_is_one() {
        let files = [
            (".skyignore", "data/*\n!data/small\n.git\n"),
            (".gitignore", "built\n"),
            ("built", ""),
            ("data/big", ""),
            ("data/small", ""),
            (".git/HEAD", ""),
        ];
        assert_eq!(sent(&files), [".gitignore", ".skyignore", "built", "data/small"]);
    }
}
