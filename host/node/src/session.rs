//! A conversation with a node's agent, which is uploaded first if the node lacks it.

use std::io;
use std::time::Duration;

use aloft_agent::protocol::{Reply, Request};
use aloft_agent::{bootstrap, frame};
use aloft_provider::text;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::carrier::{Carrier, Reader, Writer};
use crate::error::last_line;
use crate::{NodeError, Result, Route};

const GREETING_TIMEOUT: Duration = Duration::from_secs(120);
/// For the last words and the exit code of a carrier that has failed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_BANNER_BYTES: u64 = 1 << 20;
/// What ssh exits with when the failure is its own.
const SSH_FAILED: i32 = 255;

/// The agent, compiled for one kind of machine.
pub struct AgentBinary {
    /// What `uname -sm` prints there, or how that begins.
    pub system: &'static str,
    pub bytes: &'static [u8],
    /// SHA-256, in hexadecimal.
    pub digest: &'static str,
}

pub struct Session {
    carrier: Carrier,
    requests: Writer,
    replies: BufReader<Reader>,
}

impl Session {
    pub(crate) async fn open(
        route: &Route,
        node_id: &str,
        disarm: bool,
        agents: &[AgentBinary],
    ) -> Result<Self> {
        let mode = if disarm {
            "disarmed-session"
        } else {
            "session"
        };
        let Some(version) = agents.first().map(|agent| &agent.digest[..16]) else {
            return Err(NodeError::local(
                "this program was built without the agent that runs on nodes",
                "depend on the `aloft` crate, which carries it",
            ));
        };
        let bootstrap = bootstrap::line(&format!("agent-{version}"), &format!("{mode} {node_id}"));
        let (carrier, requests, replies) = route.start(&bootstrap).await?;
        let greeted = Self::on(carrier, requests, replies).greeted(agents).await;
        greeted.map_err(|error| route.explain(error))
    }

    /// A session with an agent that is at the other end of these streams already.
    pub fn over(requests: Writer, replies: Reader) -> Self {
        Self::on(Carrier::none(), requests, replies)
    }

    fn on(carrier: Carrier, requests: Writer, replies: Reader) -> Self {
        Self {
            carrier,
            requests,
            replies: BufReader::with_capacity(64 << 10, replies),
        }
    }

    pub(crate) async fn greeted(mut self, agents: &[AgentBinary]) -> Result<Self> {
        match timeout(GREETING_TIMEOUT, self.greet(agents)).await {
            Ok(Ok(greeted)) => greeted.map(|()| self),
            Ok(Err(_)) => Err(self.why_lost().await),
            Err(_) => Err(NodeError::Unreachable(
                "its agent did not start in time".into(),
            )),
        }
    }

    async fn greet(&mut self, agents: &[AgentBinary]) -> io::Result<Result<()>> {
        let mut lines = (&mut self.replies).take(MOST_BANNER_BYTES).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line);
            if line == frame::GREETING {
                return Ok(Ok(()));
            }
            let Some(system) = line.strip_prefix(bootstrap::WANTED) else {
                continue;
            };
            let Some(agent) = agents
                .iter()
                .find(|agent| format!("{system} ").starts_with(&format!("{} ", agent.system)))
            else {
                return Ok(Err(NodeError::Refused(format!(
                    "it runs {}, and jobs need Linux on x86-64 or arm64",
                    text::printable(system)
                ))));
            };
            self.requests
                .write_all(format!("{}\n", agent.bytes.len()).as_bytes())
                .await?;
            self.requests.write_all(agent.bytes).await?;
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    /// From here on it is with the agent inside the node's container.
    pub async fn enter_container(mut self) -> Result<Self> {
        self.send(&Request::EnterContainer).await?;
        self.greeted(&[]).await
    }

    /// After a request that takes over the session.
    pub(crate) fn into_streams(self) -> (Carrier, Writer, Reader) {
        (self.carrier, self.requests, Box::new(self.replies))
    }

    pub async fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.send(request).await?;
        self.receive().await
    }

    pub async fn send(&mut self, request: &Request) -> Result<()> {
        self.send_frames(
            &frame::encode(request).map_err(|cause| NodeError::Refused(cause.to_string()))?,
        )
        .await
    }

    pub(crate) async fn send_frames(&mut self, frames: &[u8]) -> Result<()> {
        match self.requests.write_all(frames).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.why_lost().await),
        }
    }

    /// [`Reply::Failed`] becomes an error.
    pub async fn receive(&mut self) -> Result<Reply> {
        let read = async {
            let mut header = [0; 4];
            self.replies.read_exact(&mut header).await?;
            let mut body = vec![0; frame::length(header)?];
            self.replies.read_exact(&mut body).await?;
            frame::decode(&body)
        };
        match read.await {
            Ok(Reply::Failed(why)) => Err(NodeError::Refused(text::printable(&why))),
            Ok(reply) => Ok(reply),
            Err(_) => Err(self.why_lost().await),
        }
    }

    pub fn unexpected() -> NodeError {
        NodeError::Refused("its agent answered out of turn".into())
    }

    async fn why_lost(&mut self) -> NodeError {
        let mut said = Vec::new();
        let _ = timeout(
            EXIT_TIMEOUT,
            (&mut self.carrier.errors)
                .take(MOST_BANNER_BYTES)
                .read_to_end(&mut said),
        )
        .await;
        let end = timeout(EXIT_TIMEOUT, self.carrier.end())
            .await
            .unwrap_or(Err(String::new()));
        let code = end
            .map_err(|why| said.extend(format!("\n{why}").bytes()))
            .ok();
        let words = String::from_utf8_lossy(&said);
        // ssh goes on without a key that it cannot load, so its last line only says that it was refused.
        if let Some(line) = words.lines().find(|line| line.starts_with("Load key ")) {
            return NodeError::of_key(line.trim_end());
        }
        match last_line(&said) {
            _ if words.contains("HOST IDENTIFICATION HAS CHANGED") => NodeError::HostKeyChanged,
            line if line.is_empty() => NodeError::Unreachable("the connection was lost".into()),
            line if code.is_none_or(|code| code == SSH_FAILED) => NodeError::Unreachable(line),
            line => NodeError::Refused(line),
        }
    }
}
