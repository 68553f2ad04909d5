//! Reaches a cluster's workers through its head, which keeps an ssh tunnel to each.
//!
//! So this computer logs in once and uploads the agent once, however many nodes there are. The head's
//! sockets are forwarded here on the connection that is open to it already.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use aloft_agent::protocol::{Reply, Request, Worker};
use futures::future::join_all;
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::{ClusterSsh, NodeError, Result, Session, route};

/// A tunnel may not know yet that its worker has gone. A login finds out why.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// A cluster's head, which has been introduced to its workers.
pub struct Head<'a> {
    pub session: &'a mut Session,
    pub ssh: &'a ClusterSsh,
    /// Its name in the ssh config.
    pub name: &'a str,
}

/// A socket here, and the one on the head that it leads to.
struct Forward {
    here: PathBuf,
    on_head: String,
}

/// Has None for each worker that must be logged in to after all.
pub(crate) async fn open(head: Head<'_>, workers: &[Worker]) -> Result<Vec<Option<Session>>> {
    let request = Request::OpenTunnels(workers.to_vec());
    let tunnels = match head.session.ask(&request).await {
        Ok(Reply::Tunnels(tunnels)) if tunnels.sockets.len() == workers.len() => tunnels,
        Ok(_) => return Err(Session::unexpected()),
        Err(NodeError::Refused(why)) => {
            tracing::debug!("the head opens no tunnels: {why}");
            return Ok(workers.iter().map(|_| None).collect());
        }
        Err(error) => return Err(error),
    };
    let aliases = Vec::from_iter(workers.iter().map(|worker| worker.alias.as_str()));
    let pinned = head.ssh.pin_new_hosts(&aliases, &tunnels.known_hosts)?;
    let folder = head.ssh.forwarded_sockets()?;
    // A worker whose key is not known here is logged in to, which pins it.
    let forward = |(on_head, alias): (Option<String>, &&str)| {
        Forward::new(&folder, on_head.filter(|_| pinned.contains(*alias))?)
    };
    let forwards = Vec::from_iter(tunnels.sockets.into_iter().zip(&aliases).map(forward));

    let mut streams = join_all(forwards.iter().map(connect)).await;
    let missing = forwards.iter().zip(&streams);
    let missing =
        missing.filter_map(|(forward, stream)| forward.as_ref().filter(|_| stream.is_none()));
    add_forwards(&head, &Vec::from_iter(missing)).await;
    for (forward, stream) in forwards.iter().zip(&mut streams) {
        if stream.is_none() {
            *stream = connect(forward).await;
        }
    }
    Ok(join_all(streams.into_iter().map(greet)).await)
}

async fn greet(stream: Option<UnixStream>) -> Option<Session> {
    let (replies, requests) = stream?.into_split();
    let session = Session::over(Box::new(requests), Box::new(replies));
    timeout(GREETING_TIMEOUT, session.greeted(&[]))
        .await
        .ok()?
        .ok()
}

impl Forward {
    /// None unless ssh would take both for the paths that they are. One is a node's word.
    fn new(folder: &Path, on_head: String) -> Option<Self> {
        let is_plain = |path: &str| {
            let is_special = |c: char| c.is_control() || ":[]\\%$".contains(c);
            path.starts_with('/') && !path.contains(is_special)
        };
        let here = folder.join(crate::ssh::short_digest(&on_head));
        (is_plain(here.to_str()?) && is_plain(&on_head)).then_some(Self { here, on_head })
    }

    fn option(&self) -> String {
        format!("-L{}:{}", self.here.display(), self.on_head)
    }
}

async fn connect(forward: &Option<Forward>) -> Option<UnixStream> {
    UnixStream::connect(&forward.as_ref()?.here).await.ok()
}

/// They last as long as the shared connection to the head. A failure shows when they are used.
async fn add_forwards(head: &Head<'_>, forwards: &[&Forward]) {
    if forwards.is_empty() {
        return;
    }
    let forwards = Vec::from_iter(forwards.iter().map(|forward| forward.option()));
    let mut options = vec!["-O", "forward"];
    options.extend(forwards.iter().map(String::as_str));
    let ssh = route::ssh(&head.ssh.config(), head.name, &options);
    let mut ssh = tokio::process::Command::from(ssh);
    let _ = ssh.stdin(Stdio::null()).kill_on_drop(true).output().await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_cannot_name_anything_but_a_socket() {
        let forward = |on_head: &str| Forward::new("/my home/s".as_ref(), on_head.into());
        let option = forward("/tmp/a-head").unwrap().option();
        assert!(option.starts_with("-L/my home/s/") && option.ends_with(":/tmp/a-head"));
        for not_a_path in [
            "127.0.0.1:22",
            "/a:b",
            "/tmp/${HOME}",
            "/tmp/%d",
            "a",
            "/a\n",
        ] {
            assert!(forward(not_a_path).is_none(), "{not_a_path}");
        }
        assert!(Forward::new("/a:b".as_ref(), "/tmp/a-head".into()).is_none());
    }
}
