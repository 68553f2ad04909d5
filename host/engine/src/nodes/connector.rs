//! Reaching the nodes of a cluster.

mod blockage;
mod introduction;

use std::sync::Arc;
use std::time::Duration;

use aloft_node::protocol::Peer;
use aloft_node::{ClusterSsh, LocalNodes, NodeError, PodSshServer, Route, Session, Transport};
use aloft_provider::{Clock, Connection, Host, Pod};
use aloft_state::{Cluster, LockedCluster, Status};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use self::blockage::Blockage;
use crate::cloud::{CloudRegistry, await_running};
use crate::cluster::hosts::{configure_ssh, hosts, node_name, ssh_files};
use crate::cluster::way_in::WayIn;
use crate::cluster::{Refresher, marks_of, open_attempt, require_keys};
use crate::error::{AttemptFailure, AttemptResult, Error, Result};
use crate::folders::Folders;
use crate::report::Reporter;

/// The longest that a running machine may take to let us in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_LOGIN_PAUSE: Duration = Duration::from_millis(500);
/// How often the cloud is asked whether a machine that does not answer is still there.
const RELIST_INTERVAL: Duration = Duration::from_secs(5);

type NodeResult<T> = std::result::Result<T, NodeError>;
type Open<T> = for<'a> fn(&'a Connector, &'a Cluster) -> BoxFuture<'a, NodeResult<T>>;

#[derive(Clone)]
pub(crate) struct Connector {
    pub transport: Arc<dyn Transport>,
    pub local_nodes: Arc<LocalNodes>,
    pub clouds: CloudRegistry,
    pub refresher: Refresher,
    pub folders: Arc<Folders>,
    pub reporter: Reporter,
}

/// A session with every node, the head first.
pub(crate) struct Nodes {
    pub sessions: Vec<Session>,
    /// How the head reaches each.
    pub peers: Vec<Peer>,
    /// Autostop was set over these sessions, so it needs no check.
    pub(super) has_new_autostop: bool,
}

impl Nodes {
    pub fn head(&mut self) -> &mut Session {
        &mut self.sessions[0]
    }
}

impl Connector {
    pub fn ssh(&self, cluster: &Cluster) -> ClusterSsh {
        ssh_files(&self.folders, cluster)
    }

    /// A session with the head of a cluster that is to be up, and its record as it is by then.
    pub async fn reach_head(&self, cluster: Cluster) -> Result<(Cluster, Session)> {
        self.reach(cluster, |connector, cluster| {
            connector.connect_head(cluster).boxed()
        })
        .await
    }

    /// [`Self::reach_head`], for every node.
    pub async fn reach_all(&self, cluster: Cluster) -> Result<(Cluster, Nodes)> {
        self.reach(cluster, |connector, cluster| {
            connector.connect(cluster).boxed()
        })
        .await
    }

    /// Runs `open` on a cluster that is to be up. If that fails, the cloud may know why, or have a
    /// new address. Asking it takes the cluster's lock, so the caller must not hold that.
    pub async fn reach<T>(&self, cluster: Cluster, open: Open<T>) -> Result<(Cluster, T)> {
        let cluster = self.refresher.ensure_up(cluster).await?;
        let failed = |error| Error::of_node(&cluster.name, error);
        let error = match open(self, &cluster).await {
            Ok(opened) => return Ok((cluster, opened)),
            Err(error @ (NodeError::Unreachable(_) | NodeError::HostKeyChanged)) => error,
            Err(error) => return Err(failed(error)),
        };
        let refreshed = self.refresher.confirm_up(&cluster.name.parse()?).await?;
        if hosts(&refreshed) == hosts(&cluster) {
            return Err(failed(error));
        }
        let opened = open(self, &refreshed).await.map_err(failed)?;
        Ok((refreshed, opened))
    }

    /// One for each node, and never none. It also brings the cluster's ssh config up to date.
    pub fn routes(&self, cluster: &Cluster) -> NodeResult<Vec<Route>> {
        require_keys(cluster).map_err(on_this_side)?;
        let hosts = hosts(cluster);
        if hosts.is_empty() {
            return Err(NodeError::Unreachable("it has no nodes".into()));
        }
        let route = |(position, host)| self.route(cluster, position, host);
        let routes = hosts
            .into_iter()
            .enumerate()
            .map(route)
            .collect::<NodeResult<Vec<_>>>()?;
        let has_pods = matches!(routes[0], Route::Pod { .. });
        let way = WayIn::renew(&self.folders, cluster, &self.clouds.settings, has_pods);
        configure_ssh(&self.folders, cluster, &way)?;
        Ok(routes)
    }

    /// [`Self::routes`], with the keys that a team has for them.
    async fn current_routes(&self, cluster: &Cluster) -> NodeResult<Vec<Route>> {
        let clusters = &self.refresher.clusters;
        clusters
            .require_within_sight(cluster)
            .await
            .map_err(on_this_side)?;
        clusters.fetch_files(cluster).await.map_err(on_this_side)?;
        self.routes(cluster)
    }

    /// The position of the node that `ssh` knows as `node`, and the route to it.
    pub fn route_to(&self, cluster: &Cluster, node: &str) -> Result<(usize, Route)> {
        let routes = self.routes(cluster);
        let routes = routes.map_err(|error| Error::of_node(&cluster.name, error))?;
        let mut routes = routes.into_iter().enumerate();
        let found = routes.find(|(position, _)| node_name(cluster, *position) == node);
        found.ok_or_else(|| {
            Error::invalid(
                format!("{} has no node `{node}`", cluster.name),
                "workers are numbered from 1",
            )
        })
    }

    pub fn pod_ssh_server(&self, cluster: &Cluster, node: &str) -> Result<PodSshServer> {
        let (position, Route::Pod { provider, pod }) = self.route_to(cluster, node)? else {
            return Err(Error::invalid(
                format!("{node} is not a pod"),
                format!("`aloft ssh {node}` opens a shell there"),
            ));
        };
        Ok(PodSshServer {
            provider,
            pod,
            transport: self.transport.clone(),
            node_id: node_id(cluster, position),
        })
    }

    fn route(&self, cluster: &Cluster, position: usize, host: &Host) -> NodeResult<Route> {
        match host.connection.clone() {
            Some(Connection::Ssh { .. }) => Ok(Route::Ssh {
                config: self.ssh(cluster).config(),
                name: node_name(cluster, position),
            }),
            Some(Connection::ThisMachine { node }) => Ok(self.local_nodes.route(&node)),
            Some(Connection::PodExec {
                context,
                namespace,
                pod,
                container,
            }) => {
                let cloud = self.clouds.of(cluster);
                let cloud = cloud.map_err(|error| NodeError::Refused(error.message))?;
                Ok(Route::Pod {
                    provider: cloud.provider.clone(),
                    pod: Pod {
                        context,
                        namespace,
                        name: pod,
                        container,
                    },
                })
            }
            None => Err(NodeError::Unreachable(
                "the cloud has given it no address".into(),
            )),
        }
    }

    pub async fn connect_head(&self, cluster: &Cluster) -> NodeResult<Session> {
        let routes = self.current_routes(cluster).await?;
        let head = self.open(cluster, 0, &routes[0]).await?;
        self.refresher.clusters.publish_host_keys(cluster).await;
        Ok(head)
    }

    /// A session with each node but the head, as far as they answer.
    pub async fn connect_workers(&self, cluster: &Cluster) -> NodeResult<Vec<NodeResult<Session>>> {
        let routes = self.current_routes(cluster).await?;
        Ok(join_all((1..routes.len()).map(|at| self.open(cluster, at, &routes[at]))).await)
    }

    async fn open(&self, cluster: &Cluster, position: usize, route: &Route) -> NodeResult<Session> {
        let node_id = node_id(cluster, position);
        let session = self
            .transport
            .open(route, &node_id, cluster.has_stale_autostop)
            .await?;
        if position == 0 {
            self.reporter.seen_running(cluster);
        }
        Ok(session)
    }

    /// Connects to machines that have only just started.
    pub async fn first_contact(&self, cluster: &mut LockedCluster) -> AttemptResult<Nodes> {
        let cloud = self.clouds.of(cluster)?;
        self.reporter.logged_step(cluster.name(), "Connecting");
        let timeout = cloud.boot_time().min(LOGIN_TIMEOUT);
        let deadline = cloud.clock.after(timeout);
        let mut relist_at = cloud.clock.after(RELIST_INTERVAL);
        let mut poll = cloud.poll();
        let mut blockage = Blockage::new(cloud, &self.folders);
        loop {
            let error = match self.connect(cluster).await {
                Ok(nodes) => {
                    blockage.note_success(cluster);
                    return Ok(nodes);
                }
                Err(error) => error,
            };
            let has_time = cloud.clock.now() < deadline;
            if let NodeError::Unreachable(why) = &error
                && blockage.judge(cluster, why, has_time).is_some()
            {
                // The workers wait for their head, and one that answers shows that the way is open.
                let _ = self.connect_workers(cluster).await;
                if let Some(blocked) = blockage.judge(cluster, why, has_time) {
                    return Err(AttemptFailure::Blocked(blocked));
                }
            }
            match error {
                NodeError::Unreachable(why) if has_time => self.reporter.waiting(why),
                NodeError::Unreachable(why) => {
                    let seconds = timeout.as_secs();
                    return Err(AttemptFailure::in_zone(format!(
                        "the machine did not answer within {seconds} s: {why}"
                    )));
                }
                // A machine may make its keys anew while it boots, before it has ever let us in.
                NodeError::HostKeyChanged if has_time && cluster.status != Status::Up => {
                    self.refresher.clusters.reset_files(cluster).await;
                }
                NodeError::Refused(why) => {
                    return Err(AttemptFailure::in_zone(format!(
                        "the machine cannot run jobs: {why}"
                    )));
                }
                error => return Err(Error::of_node(&cluster.name, error).into()),
            }
            let pause = poll.next_pause().min(LONGEST_LOGIN_PAUSE);
            cloud.clock.sleep(pause.max(blockage.least_pause())).await;
            if cloud.clock.now() >= relist_at {
                await_running(cloud, &mut open_attempt(cluster)?).await?;
                relist_at = cloud.clock.after(RELIST_INTERVAL);
            }
        }
    }

    /// [`Self::first_contact`], where there is no other place to try.
    pub async fn await_nodes(&self, cluster: &mut LockedCluster) -> Result<Nodes> {
        let cloud = self.clouds.of(cluster)?;
        let contact = self.first_contact(cluster).await;
        contact.map_err(|failure| failure.into_error(cloud.name()))
    }
}

/// For a failure that is no fault of the node.
fn on_this_side(Error { message, hint, .. }: Error) -> NodeError {
    NodeError::Local { message, hint }
}

/// Names the node's folder of jobs, so that a machine that is used again starts with none.
fn node_id(cluster: &Cluster, position: usize) -> String {
    let attempt = marks_of(cluster).map_or("", |marks| &marks.attempt);
    format!("{}-{attempt}-{position}", cluster.id)
}
