//! The ways of running a command on a node.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use aloft_agent::folder_node::FolderNode;
use aloft_agent::protocol::{Facts, Peer, SPARE_AGENT};
use aloft_agent::shell_quote;
use aloft_provider::{Pod, PodProcess, Provider, ProviderResult};

use crate::carrier::{Carrier, Reader, Writer};
use crate::pod_terminal::{self, TerminalNote};
use crate::symptom::with_proxys_words;
use crate::turn::Turn;
use crate::{ClusterSsh, NodeError, Result};

/// Takes the agent's path, that of its spare, and the node's id.
const START_AGENT_OR_SPARE: &str = r#"[ -x "$0" ] || ln "$1" "$0"; exec "$0" session "$2""#;
/// Some clusters mount NVIDIA's driver into a pod, and leave it to the image to look there.
const FIND_GPU_DRIVER: &str = "[ ! -d /usr/local/nvidia/bin ] || PATH=$PATH:/usr/local/nvidia/bin; \
    [ ! -d /usr/local/nvidia/lib64 ] || \
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64";

/// An image's own user may have no home folder.
const FIND_HOME: &str =
    r#"[ -w "$HOME" ] || { export HOME=/tmp/aloft-home-$UID; mkdir -p "$HOME"; }"#;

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
    Pod {
        provider: Arc<dyn Provider>,
        pod: Pod,
    },
}

/// The user's way into a node.
pub enum Shell {
    /// To be run with the user's terminal.
    Program(Command),
    Pod(PodShell),
}

/// A shell in a pod, which this process carries itself.
pub struct PodShell {
    provider: Arc<dyn Provider>,
    pod: Pod,
    line: Option<String>,
    is_login: bool,
}

impl PodShell {
    pub(crate) const LOGIN: &str = "exec bash";

    pub(crate) fn new(provider: Arc<dyn Provider>, pod: Pod, line: Option<String>) -> Self {
        Self {
            provider,
            pod,
            is_login: line.is_none(),
            line,
        }
    }

    /// As opposed to one command.
    pub fn is_login(&self) -> bool {
        self.is_login
    }

    pub async fn start(&self, with_terminal: bool) -> ProviderResult<PodProcess> {
        let line = self.line.as_deref().unwrap_or(Self::LOGIN);
        let line = format!("{FIND_GPU_DRIVER}; cd; {line}");
        if !with_terminal {
            return self.exec(&line, false).await;
        }
        let note = TerminalNote::new();
        let line = format!("{}; {line}", note.opening_line());
        let minding = note.minding_line();
        let (terminal, minder) =
            tokio::try_join!(self.exec(&line, true), self.exec(&minding, false))?;
        Ok(pod_terminal::minded(terminal, minder))
    }

    async fn exec(&self, line: &str, with_terminal: bool) -> ProviderResult<PodProcess> {
        let words = ["bash".into(), "-c".into(), format!("{FIND_HOME}; {line}")];
        self.provider.exec(&self.pod, &words, with_terminal).await
    }
}

impl Route {
    /// Starts a line of POSIX shell.
    pub async fn start(&self, line: &str) -> Result<(Carrier, Writer, Reader)> {
        let Self::Ssh { config, name } = self else {
            return self.start_at_once(line).await;
        };
        let turn = Turn::wait(config, name).await;
        let (carrier, input, output) = self.start_at_once(line).await?;
        Ok((carrier, input, turn.until_answer(output)))
    }

    async fn start_at_once(&self, line: &str) -> Result<(Carrier, Writer, Reader)> {
        let mut command = tokio::process::Command::from(match self {
            Self::Ssh { config, name } => {
                let mut ssh = ssh(config, name, &["-T", "-e", "none", "-o", "BatchMode=yes"]);
                // The login's own shell may be of another family.
                ssh.arg(format!("sh -c {}", shell_quote(line)));
                ssh
            }
            Self::Folder { folder, variables } => bash_in(folder, variables, Some(line)),
            Self::Pod { provider, pod } => {
                let line = format!("{FIND_HOME}; {line}");
                return Carrier::in_pod(&**provider, pod, &line).await;
            }
        });
        Carrier::spawn(&mut command).map_err(|cause| match self {
            Self::Folder { folder, .. } if !folder.exists() => {
                NodeError::Unreachable("its folder is gone".into())
            }
            _ => NodeError::program(&command.as_std().get_program().to_string_lossy(), &cause),
        })
    }

    /// Adds to a failed login what ssh does not say: that a key file is not there, or why its proxy
    /// hung up.
    pub(crate) fn explain(&self, error: NodeError) -> NodeError {
        let Self::Ssh { config, name } = self else {
            return error;
        };
        let key = config.with_file_name(ClusterSsh::KEY);
        // With the config gone too, another command has removed the cluster.
        if !key.exists() && config.exists() {
            return NodeError::of_key(format!("{} is missing", key.display()));
        }
        let log = std::fs::read(config.with_file_name(ClusterSsh::proxy_log(name)));
        match (error, log) {
            (NodeError::Unreachable(why), Ok(log)) => {
                NodeError::Unreachable(with_proxys_words(why, &String::from_utf8_lossy(&log)))
            }
            (error, _) => error,
        }
    }

    /// Runs a line of shell with the user's terminal.
    pub fn with_terminal(&self, line: String) -> Shell {
        let Self::Ssh { config, name } = self else {
            return match self.interactive(&[line]) {
                Shell::Pod(shell) => Shell::Pod(PodShell {
                    is_login: true,
                    ..shell
                }),
                program => program,
            };
        };
        let mut ssh = ssh(config, name, &["-t"]);
        ssh.arg(line);
        Shell::Program(ssh)
    }

    /// For the user: a shell on the node, or the command that `words` make up, as ssh would run it.
    pub fn interactive(&self, words: &[String]) -> Shell {
        let line = (!words.is_empty()).then(|| words.join(" "));
        match self {
            Self::Ssh { config, name } => {
                let mut ssh = ssh(config, name, &[]);
                ssh.args(line);
                Shell::Program(ssh)
            }
            Self::Folder { folder, variables } => {
                Shell::Program(bash_in(folder, variables, line.as_deref()))
            }
            Self::Pod { provider, pod } => {
                Shell::Pod(PodShell::new(provider.clone(), pod.clone(), line))
            }
        }
    }

    /// How the head node, which has `head` as its facts, reaches this one.
    pub fn as_peer(
        &self,
        position: usize,
        address: &str,
        node_id: &str,
        facts: &Facts,
        head: &Facts,
    ) -> Peer {
        let command = match self {
            _ if position == 0 => Vec::new(),
            Self::Ssh { .. } => {
                let agent = shell_quote(&facts.agent);
                let spare = Path::new(&facts.ssh_config).with_file_name(SPARE_AGENT);
                let spare = shell_quote(&spare.to_string_lossy());
                let start = shell_quote(START_AGENT_OR_SPARE);
                let session = format!("sh -c {start} {agent} {spare} {node_id}");
                [
                    "ssh",
                    "-F",
                    &head.ssh_config,
                    "-T",
                    "-e",
                    "none",
                    &ClusterSsh::alias(position),
                    &session,
                ]
                .map(str::to_owned)
                .into()
            }
            Self::Folder { folder, .. } => {
                let home = format!("HOME={}", FolderNode(folder.clone()).home().display());
                let mark = format!("{}={}", FolderNode::VARIABLE, folder.display());
                // By way of a shell, since `env` would take a path with `=` in it for a variable.
                [
                    "env",
                    &home,
                    &mark,
                    "sh",
                    "-c",
                    r#"exec "$0" "$@""#,
                    &facts.agent,
                    "session",
                    node_id,
                ]
                .map(str::to_owned)
                .into()
            }
            Self::Pod { .. } => {
                let port = facts.link_port.unwrap_or_default().to_string();
                [&head.agent, "dial", address, &port, &head.link_secret]
                    .map(str::to_owned)
                    .into()
            }
        };
        Peer {
            address: address.to_owned(),
            command,
        }
    }
}

pub(crate) fn ssh(config: &Path, name: &str, options: &[&str]) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(config).args(options).arg("--").arg(name);
    ssh
}

fn bash_in(folder: &Path, variables: &[(String, String)], line: Option<&str>) -> Command {
    let (mut bash, home) = (Command::new("bash"), FolderNode(folder.to_owned()).home());
    bash.env_clear()
        .envs(variables.iter().cloned())
        .env("HOME", &home)
        .env(FolderNode::VARIABLE, folder)
        .current_dir(home);
    bash.args(line.into_iter().flat_map(|line| ["-c", line]));
    bash
}
