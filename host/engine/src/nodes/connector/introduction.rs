//! Connecting to all of a cluster's nodes, and letting them reach each other.

use aloft_node::protocol::{Facts, Peer, Reply, Request, SshPeer, Worker};
use aloft_node::{ClusterSsh, Head, Route, Session};
use aloft_provider::{Connection, Host};
use aloft_state::Cluster;
use futures::future::{join_all, try_join_all};

use super::{Connector, NodeResult, Nodes, node_id};
use crate::cluster::hosts::{hosts, inner_address, node_name};

impl Connector {
    /// Opens a session with every node, and lets them reach each other.
    pub async fn connect(&self, cluster: &Cluster) -> NodeResult<Nodes> {
        let routes = self.current_routes(cluster).await?;
        let hosts = hosts(cluster);
        let mut sessions = self.open_all(cluster, &routes).await?;
        self.refresher.clusters.publish_host_keys(cluster).await;
        if let [only] = hosts[..] {
            let itself = Peer {
                address: inner_address(only),
                ..Peer::itself()
            };
            return Ok(Nodes {
                sessions,
                peers: vec![itself],
                has_new_autostop: false,
            });
        }
        let introduction = self.introduction(cluster, &hosts)?;
        let facts = try_join_all(
            sessions
                .iter_mut()
                .map(|session| introduce(session, introduction.as_ref())),
        )
        .await?;
        let peer = |at: usize| {
            let address = inner_address(hosts[at]);
            routes[at].as_peer(at, &address, &node_id(cluster, at), &facts[at], &facts[0])
        };
        Ok(Nodes {
            sessions,
            peers: (0..routes.len()).map(peer).collect(),
            has_new_autostop: false,
        })
    }

    /// Logs in to each node that the head does not lead to. That also says why one is out of reach.
    async fn open_all(&self, cluster: &Cluster, routes: &[Route]) -> NodeResult<Vec<Session>> {
        let is_ssh = |route: &Route| matches!(route, Route::Ssh { .. });
        // Only a login of its own disarms a node before it can act.
        let may_tunnel =
            routes.len() > 1 && routes.iter().all(is_ssh) && !cluster.has_stale_autostop;
        let reached = match may_tunnel {
            true => self.open_through_head(cluster, routes).await?,
            false => routes.iter().map(|_| None).collect(),
        };
        let complete = |(at, reached): (usize, Option<Session>)| async move {
            match reached {
                Some(session) => Ok(session),
                None => self.open(cluster, at, &routes[at]).await,
            }
        };
        // Each is awaited, since a connection that is cut short would have to be made again.
        let opened = join_all(reached.into_iter().enumerate().map(complete)).await;
        opened.into_iter().collect()
    }

    async fn open_through_head(
        &self,
        cluster: &Cluster,
        routes: &[Route],
    ) -> NodeResult<Vec<Option<Session>>> {
        let mut session = self.open(cluster, 0, &routes[0]).await?;
        if let Some(introduction) = self.introduction(cluster, &hosts(cluster))? {
            session.ask(&introduction).await?;
        }
        let workers = Vec::from_iter((1..routes.len()).map(|at| Worker {
            alias: ClusterSsh::alias(at),
            node_id: node_id(cluster, at),
        }));
        let head = Head {
            session: &mut session,
            ssh: &self.ssh(cluster),
            name: &node_name(cluster, 0),
        };
        let mut reached = self.transport.open_through(head, &workers).await?;
        reached.insert(0, Some(session));
        Ok(reached)
    }

    /// The cluster's own key opens these nodes and nothing else, so they may hold it.
    fn introduction(&self, cluster: &Cluster, hosts: &[&Host]) -> NodeResult<Option<Request>> {
        let ssh = self.ssh(cluster);
        let is_pod = |host: &&Host| matches!(host.connection, Some(Connection::PodExec { .. }));
        if hosts.iter().all(is_pod) {
            let secret = ssh.secret("link_secret")?;
            return Ok(Some(Request::Listen { secret }));
        }
        let mut nodes = Vec::new();
        for (position, node) in hosts.iter().enumerate() {
            let Some(Connection::Ssh { host, port, user }) = node.connection.clone() else {
                return Ok(None);
            };
            nodes.push(SshPeer {
                alias: ClusterSsh::alias(position),
                names: vec![node_name(cluster, position), inner_address(node)],
                // A remapped port exists only at the public address.
                host: if port == 22 {
                    inner_address(node)
                } else {
                    host
                },
                port,
                user,
            });
        }
        Ok(Some(Request::Introduce {
            private_key: ssh.private_key()?,
            known_hosts: ssh.known_hosts()?,
            nodes,
        }))
    }
}

async fn introduce(session: &mut Session, introduction: Option<&Request>) -> NodeResult<Facts> {
    if let Some(introduction) = introduction {
        session.ask(introduction).await?;
    }
    match session.ask(&Request::Describe).await? {
        Reply::Facts(facts) => Ok(facts),
        _ => Err(Session::unexpected()),
    }
}
