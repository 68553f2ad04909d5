//! How the engine gets to a node's agent.

use aloft_agent::protocol::Worker;
use async_trait::async_trait;

use crate::Result;
use crate::route::Route;
use crate::session::{AgentBinary, Session};
use crate::ssh::ClusterSsh;
use crate::tunnels::{self, Head};

#[async_trait]
pub trait Transport: Send + Sync {
    /// The public key that a cluster's new machines must let in.
    async fn login_key(&self, ssh: &ClusterSsh) -> Result<String>;

    /// `node_id` is letters, digits and hyphens. With `disarm`, the agent drops its autostop
    /// before it could act on it.
    async fn open(&self, route: &Route, node_id: &str, disarm: bool) -> Result<Session>;

    /// A session with each of the `workers` that can be reached through their head.
    async fn open_through(
        &self,
        _head: Head<'_>,
        workers: &[Worker],
    ) -> Result<Vec<Option<Session>>> {
        Ok(workers.iter().map(|_| None).collect())
    }
}

/// Follows the route, and uploads the agent if the node lacks it.
pub struct AgentTransport {
    agents: Vec<AgentBinary>,
}

/// The agents that a program carries. They are handed over when it is linked, so that this crate
/// and the engine can be compiled and tested without them.
pub struct LinkedAgents(pub fn() -> Vec<AgentBinary>);

inventory::collect!(LinkedAgents);

impl AgentTransport {
    pub fn with_linked_agents() -> Self {
        let linked = inventory::iter::<LinkedAgents>.into_iter();
        Self {
            agents: linked.flat_map(|LinkedAgents(agents)| agents()).collect(),
        }
    }
}

#[async_trait]
impl Transport for AgentTransport {
    async fn login_key(&self, ssh: &ClusterSsh) -> Result<String> {
        ssh.public_key().await
    }

    async fn open(&self, route: &Route, node_id: &str, disarm: bool) -> Result<Session> {
        let opened = Session::open(route, node_id, disarm, &self.agents).await;
        match &opened {
            Ok(_) => tracing::debug!(node_id, "the agent has answered"),
            Err(error) => tracing::debug!(node_id, "cannot reach the agent: {error}"),
        }
        opened
    }

    async fn open_through(
        &self,
        head: Head<'_>,
        workers: &[Worker],
    ) -> Result<Vec<Option<Session>>> {
        let opened = tunnels::open(head, workers).await?;
        let answered = opened.iter().flatten().count();
        tracing::debug!(answered, of = workers.len(), "through the head");
        Ok(opened)
    }
}
