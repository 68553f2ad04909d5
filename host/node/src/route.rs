//! The ways of running a command on a node.

use std::path::PathBuf;
use std::process::Command;

use aloft_agent::folder_node::FolderNode;
use aloft_agent::protocol::{Facts, Peer};
use aloft_agent::shell_quote;

use crate::ClusterSsh;

#[derive(Clone)]
pub enum Route {
    Ssh {
        config: PathBuf,
        name: String,
    },
    /// `variables` are all that its processes inherit.
    Folder {
        folder: PathBuf,
        variables: Vec<(String, String)>,
    },
}

impl Route {
    /// Runs a line of POSIX shell.
    pub(crate) fn shell(&self, line: &str) -> Command {
        match self {
            Self::Ssh { .. } => {
                let mut ssh = self.login(&["-T", "-e", "none", "-o", "BatchMode=yes"]);
                // The login's own shell may be of another family.
                ssh.arg(format!("sh -c {}", shell_quote(line)));
                ssh
            }
            Self::Folder { .. } => {
                let mut shell = self.login(&[]);
                shell.args(["-c", line]);
                shell
            }
        }
    }

    /// For the user: a shell on the node, or the command that `words` make up, as ssh would run it.
    pub fn interactive(&self, words: &[String]) -> Command {
        let mut command = self.login(&[]);
        if !words.is_empty() {
            command.args(matches!(self, Self::Folder { .. }).then_some("-c")).arg(words.join(" "));
        }
        command
    }

    fn login(&self, ssh_options: &[&str]) -> Command {
        match self {
            Self::Ssh { config, name } => {
                let mut ssh = Command::new("ssh");
                ssh.arg("-F").arg(config).args(ssh_options).arg("--").arg(name);
                ssh
            }
            Self::Folder { folder, variables } => {
                let (mut bash, home) = (Command::new("bash"), FolderNode(folder.clone()).home());
                bash.env_clear()
                    .envs(variables.iter().cloned())
                    .env("HOME", &home)
                    .env(FolderNode::VARIABLE, folder)
                    .current_dir(home);
                bash
            }
        }
    }

    /// How the head node, which has `head` as its facts, reaches this one.
    pub fn as_peer(&self, position: usize, address: &str, node_id: &str, facts: &Facts, head: &Facts) -> Peer {
        let command = match self {
            _ if position == 0 => Vec::new(),
            Self::Ssh { .. } => {
                let session = format!("{} session {node_id}", shell_quote(&facts.agent));
                ["ssh", "-F", &head.ssh_config, "-T", "-e", "none", &ClusterSsh::alias(position), &session]
                    .map(str::to_owned)
                    .into()
            }
            Self::Folder { folder, .. } => {
                let home = format!("HOME={}", FolderNode(folder.clone()).home().display());
                let mark = format!("{}={}", FolderNode::VARIABLE, folder.display());
                // By way of a shell, since `env` would take a path with `=` in it for a variable.
                ["env", &home, &mark, "sh", "-c", r#"exec "$0" "$@""#, &facts.agent, "session", node_id]
                    .map(str::to_owned)
                    .into()
            }
        };
        Peer { address: address.to_owned(), command }
    }
}
