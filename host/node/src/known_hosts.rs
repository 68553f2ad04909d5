//! Pins the host keys that the head has met, as a first login from here would have.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::Write;

use crate::{ClusterSsh, NodeError, Result};

impl ClusterSsh {
    /// Takes from `seen` only the keys of `aliases` that have none yet. Returns all that have one.
    pub(crate) fn pin_new_hosts(&self, aliases: &[&str], seen: &str) -> Result<HashSet<String>> {
        let known = self.known_hosts()?;
        let hosts = known.lines().filter_map(|line| line.split(' ').next());
        let mut pinned: HashSet<String> = hosts.map(str::to_owned).collect();
        let mut new = String::new();
        for line in seen.lines() {
            if let Some(host) = host_of(line)
                && aliases.contains(&host)
                && pinned.insert(host.to_owned())
            {
                new.extend([line, "\n"]);
            }
        }
        // As ssh does, which may be adding a line of its own.
        let path = self.config().with_file_name("known_hosts");
        let file = OpenOptions::new().append(true).open(&path);
        file.and_then(|mut file| file.write_all(new.as_bytes()))
            .map_err(NodeError::file("write", &path))?;
        Ok(pinned)
    }
}

/// None unless the line is a name, a kind of key and a key.
fn host_of(line: &str) -> Option<&str> {
    let is_plain = |word: &&str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_graphic());
    let words = Vec::from_iter(line.split(' '));
    (words.len() == 3 && words.iter().all(is_plain)).then(|| words[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_can_add_only_the_first_key_of_a_worker() {
        let folder = tempfile::tempdir().unwrap();
        let ssh = ClusterSsh::new(folder.path().into());
        let known = "head ssh-ed25519 AAAA\none ssh-ed25519 BBBB\n";
        ssh.put_file("known_hosts", known).unwrap();
        let seen = "head ssh-rsa EEEE\none ssh-ed25519 EEEE\n* ssh-ed25519 EEEE\n\
                    two ssh-ed25519 CCCC\ntwo ssh-rsa EEEE\n@cert-authority three ssh-rsa EEEE\nthree\n";
        let pinned = ssh.pin_new_hosts(&["one", "two", "three"], seen).unwrap();
        assert_eq!(pinned, ["head", "one", "two"].map(String::from).into());
        let expected = format!("{known}two ssh-ed25519 CCCC\n");
        assert_eq!(ssh.known_hosts().unwrap(), expected);
    }
}
