//! A cluster's key pair, pinned host keys and ssh config.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use aloft_agent::folder_node::ignore_absence;
use aloft_base::{Durability, write_atomically};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::error::last_line;
use crate::{NodeError, Proxy, Result, Shell, pod_ssh, route};

/// A socket's path may have 104 bytes on some systems, and ssh appends 17 while it sets one up.
const LONGEST_SOCKET_FOLDER: usize = 70;

pub struct SshNode {
    /// What the user types after `ssh`.
    pub name: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub proxy: Option<Proxy>,
}

/// The folder that holds one cluster's ssh files.
#[derive(Clone)]
pub struct ClusterSsh {
    folder: PathBuf,
}

impl ClusterSsh {
    /// For the user's own ssh. An agent or a port that is forwarded lasts as long as its connection,
    /// and an agent is open to every session on it, so this shares none with aloft.
    pub(crate) const USERS_CONFIG: &str = "ssh_config";
    const OWN_CONFIG: &str = "own_ssh_config";
    pub(crate) const KEY: &str = "key";
    /// Among the sockets of the shared connections: a folder of those that lead to the workers.
    const FORWARDED: &str = "w";

    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The name of node `position` in the config and among the pinned keys.
    pub fn alias(position: usize) -> String {
        format!("aloft-node-{position}")
    }

    /// The file that has the last words of a node's proxy. A node with no proxy has none.
    pub(crate) fn proxy_log(node: &str) -> String {
        format!("proxy-{node}.log")
    }

    /// The one that aloft itself connects by.
    pub fn config(&self) -> PathBuf {
        self.folder.join(Self::OWN_CONFIG)
    }

    /// Makes the key pair if there is none yet.
    pub async fn public_key(&self) -> Result<String> {
        let private = self.folder.join(Self::KEY);
        let public = self.folder.join("key.pub");
        if !fs::metadata(&public).is_ok_and(|found| found.len() > 0) {
            private_folder(&self.folder)?;
            ignore_absence(fs::remove_file(&private))
                .map_err(NodeError::file("replace", &private))?;
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-C", "aloft", "-f"])
                .arg(&private)
                .stdin(Stdio::null());
            let made = keygen
                .output()
                .await
                .map_err(|cause| NodeError::program("ssh-keygen", &cause))?;
            if !made.status.success() {
                return Err(NodeError::file("write", &private)(last_line(&made.stderr)));
            }
            // A machine is about to be bought that no other key opens.
            fs::File::open(&private)
                .and_then(|file| file.sync_all())
                .map_err(NodeError::file("write", &private))?;
        }
        self.existing_public_key()
    }

    pub fn existing_public_key(&self) -> Result<String> {
        Ok(self.read("key.pub")?.trim().to_owned())
    }

    /// A random secret of the cluster, made when it is first asked for.
    pub fn secret(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        if !path.exists() {
            private_folder(&self.folder)?;
            let random = [(); 2]
                .map(|()| uuid::Uuid::new_v4().simple().to_string())
                .concat();
            let draft = self.folder.join(uuid::Uuid::new_v4().to_string());
            self.replace(&draft, &random)?;
            // Of two commands that make it at once, the first wins.
            let _ = fs::hard_link(&draft, &path);
            let _ = fs::remove_file(draft);
        }
        self.read(name)
    }

    pub fn private_key(&self) -> Result<String> {
        self.read(Self::KEY)
    }

    pub fn known_hosts(&self) -> Result<String> {
        self.read("known_hosts")
    }

    /// None if there is no file of this name.
    pub fn file(&self, name: &str) -> Option<String> {
        self.read(name).ok()
    }

    /// For a key, a secret or pinned host keys that another computer has made.
    pub fn put_file(&self, name: &str, content: &str) -> Result<()> {
        private_folder(&self.folder)?;
        self.replace(&self.folder.join(name), content)
    }

    /// Whether any node has shown its host key, which proves that the way there is open.
    pub fn knows_a_host(&self) -> bool {
        self.known_hosts().is_ok_and(|lines| !lines.is_empty())
    }

    /// The user's own ssh with these options, on a connection of its own.
    pub fn users_ssh(&self, node: &str, options: &[&str], line: Option<String>) -> Shell {
        let mut ssh = route::ssh(&self.folder.join(Self::USERS_CONFIG), node, options);
        ssh.args(line);
        Shell::Program(ssh)
    }

    /// Writes the configs, which offer this cluster's key and no other. `all_clusters` is the file
    /// that includes the user's config of each cluster, whose folders lie side by side.
    pub fn configure(&self, nodes: &[SshNode], all_clusters: &Path) -> Result<()> {
        make_private(&self.folder.join(Self::KEY));
        let sockets = self.sockets()?;
        let mut users = String::new();
        let mut own = String::new();
        for (position, node) in nodes.iter().enumerate() {
            let section = self.section(position, node);
            let socket = short_digest(&format!("{position} {} {}", node.host, node.port));
            let socket = quoted(&sockets.join(socket));
            users += &section;
            own += &format!(
                "{section}  IdentityAgent none\n  ControlMaster auto\n  ControlPath {socket}\n  \
                 ControlPersist 300\n  StreamLocalBindUnlink yes\n"
            );
            let log = self.folder.join(Self::proxy_log(&node.name));
            if let Some(proxy) = &node.proxy {
                users += &proxy_option(&proxy.for_user())?;
                own += &proxy_option(&proxy.unattended(&log))?;
            } else {
                let _ = fs::remove_file(log);
            }
        }
        self.replace(&self.config(), &own)?;
        self.offer_to_user(&users, all_clusters)
    }

    /// The same for pods, each by its name and with a proxy that is a [`crate::PodSshServer`]. aloft
    /// itself needs no ssh to reach them.
    pub fn configure_pods(&self, pods: &[(String, Proxy)], all_clusters: &Path) -> Result<()> {
        private_folder(&self.folder)?;
        let options = pod_ssh::client_options().join("\n  ");
        let mut users = String::new();
        for (name, proxy) in pods {
            users += &format!("Host {name}\n  {options}\n");
            users += &proxy_option(&proxy.for_user())?;
        }
        self.offer_to_user(&users, all_clusters)
    }

    fn offer_to_user(&self, sections: &str, all_clusters: &Path) -> Result<()> {
        self.replace(&self.folder.join(Self::USERS_CONFIG), sections)?;
        let clusters = include_pattern(self.folder.parent().unwrap_or(&self.folder));
        let include = format!("Include \"{clusters}/*/{}\"\n", Self::USERS_CONFIG);
        self.replace(all_clusters, &include)
    }

    fn section(&self, position: usize, node: &SshNode) -> String {
        let known_hosts = quoted(&self.folder.join("known_hosts"));
        // It includes the time that a proxy takes to sign in.
        let connect_seconds = if node.proxy.is_some() { 30 } else { 10 };
        let options = [
            &format!("HostName {}", node.host),
            &format!("Port {}", node.port),
            &format!("User {}", node.user),
            &format!("IdentityFile {}", quoted(&self.folder.join(Self::KEY))),
            "IdentitiesOnly yes",
            "AddKeysToAgent no",
            "PreferredAuthentications publickey",
            &format!("HostKeyAlias {}", Self::alias(position)),
            &format!("UserKnownHostsFile {known_hosts}"),
            "GlobalKnownHostsFile /dev/null",
            "StrictHostKeyChecking accept-new",
            "HashKnownHosts no",
            "UpdateHostKeys no",
            &format!("ConnectTimeout {connect_seconds}"),
            "ServerAliveInterval 10",
            "ServerAliveCountMax 3",
            "LogLevel ERROR",
        ];
        format!("Host {}\n  {}\n", node.name, options.join("\n  "))
    }

    fn replace(&self, path: &Path, content: &str) -> Result<()> {
        if fs::read_to_string(path).is_ok_and(|existing| existing == content) {
            make_private(path);
            return Ok(());
        }
        write_atomically(path, content.as_bytes(), Durability::Cached)
            .map_err(NodeError::file("write", path))
    }

    /// Closes the shared connections and forgets the host keys, for machines that are new or restarted.
    pub async fn reset(&self) {
        self.hang_up().await;
        for name in ["known_hosts", Self::USERS_CONFIG, Self::OWN_CONFIG] {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    pub async fn hang_up(&self) {
        let sockets = self.socket_folder();
        let entries = fs::read_dir(&sockets).into_iter().flatten().flatten();
        for socket in entries.filter(|entry| entry.file_name() != Self::FORWARDED) {
            let mut ssh = Command::new("ssh");
            ssh.args(["-F", "/dev/null", "-O", "exit", "-S"])
                .arg(socket.path().to_string_lossy().replace('%', "%%"))
                .arg("node");
            // Failure means that the connection had ended already.
            let _ = ssh.stdin(Stdio::null()).output().await;
        }
        let _ = fs::remove_dir_all(sockets);
    }

    pub async fn remove(&self) {
        self.reset().await;
        let _ = fs::remove_dir_all(&self.folder);
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        fs::read_to_string(&path).map_err(NodeError::file("read", &path))
    }

    fn socket_folder(&self) -> PathBuf {
        match self.folder.join("s") {
            beside if beside.as_os_str().len() <= LONGEST_SOCKET_FOLDER => beside,
            _ => PathBuf::from(format!(
                "/tmp/aloft-{}",
                short_digest(&self.folder.to_string_lossy())
            )),
        }
    }

    pub(crate) fn forwarded_sockets(&self) -> Result<PathBuf> {
        let folder = self.sockets()?.join(Self::FORWARDED);
        private_folder(&folder).map(|()| folder)
    }

    fn sockets(&self) -> Result<PathBuf> {
        let folder = self.socket_folder();
        own_folder(&folder).map(|()| folder)
    }
}

/// The line with which an ssh config takes in the file at `path`.
pub fn ssh_include_line(path: &Path) -> String {
    format!("Include \"{}\"", include_pattern(path))
}

/// `Include` takes a glob.
fn include_pattern(path: &Path) -> String {
    let mut pattern = String::new();
    for character in path.to_string_lossy().chars() {
        match character {
            '[' | '*' | '?' => pattern.extend(['[', character, ']']),
            // Versions of ssh disagree on how to escape these, and a wildcard suits them all.
            '%' | '"' | '\\' => pattern.push('?'),
            plain => pattern.push(plain),
        }
    }
    pattern
}

/// A line break would end the option, and ssh would take the rest for another.
fn proxy_option(command: &str) -> Result<String> {
    if command.contains(['\n', '\r']) {
        return Err(NodeError::local(
            "ssh cannot run its proxy, since a path or a variable for it has a line break",
            "check ALOFT_HOME, KUBECONFIG and AWS_PROFILE",
        ));
    }
    Ok(format!("  ProxyCommand {command}\n"))
}

/// A path as the value of any other option.
fn quoted(path: &Path) -> String {
    let escaped = path
        .to_string_lossy()
        .replace('%', "%%")
        .replace('\\', "\\\\")
        .replace('"', "\\\"");
    format!("\"{escaped}\"")
}

/// ssh refuses a key that others may read, and an included file that they may write to. A copy, a
/// volume or a `chmod -R` leaves them so.
fn make_private(path: &Path) {
    if fs::metadata(path).is_ok_and(|file| file.mode() & 0o077 != 0)
        && let Err(cause) = fs::set_permissions(path, Permissions::from_mode(0o600))
    {
        tracing::warn!("cannot make {} private: {cause}", path.display());
    }
}

/// For one in a place where others may write.
pub(crate) fn own_folder(folder: &Path) -> Result<()> {
    private_folder(folder)?;
    let found = fs::symlink_metadata(folder).map_err(NodeError::file("read", folder))?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(NodeError::local(
            format!("{} is not a folder of yours", folder.display()),
            "remove it",
        ));
    }
    Ok(())
}

fn private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(NodeError::file("create", folder))
}

pub(crate) fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}
