//! What the host, or the head node, asks of an agent.

use std::io;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::hooks::{HookEvent, NodeHooks};
use crate::job::{Job, JobId, JobSpec};
use crate::limits::{BudgetAlarms, NodeLimits};
use crate::metrics::Sample;
use crate::notice::{Notice, Webhook};
pub use crate::peer::Peer;
pub use crate::readiness::{Needs, Obstacle, READY_POLL, READY_TIMEOUT};

/// Where a task's scripts start, and where its workdir is sent.
pub const WORKDIR: &str = "~/sky_workdir";
/// Below the home folder. If it exists, jobs see it as /etc/hosts.
pub const OWN_HOSTS: &str = ".aloft/group/hosts";
/// A second name for the agent's program, which `ProveEnding` puts beside the node's ssh config.
pub const SPARE_AGENT: &str = "spare-agent";

/// Any request may be answered with [`Reply::Failed`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with `Facts`.
    Describe,
    /// Lets this node ssh to the others. Answered with `Done`.
    Introduce {
        private_key: String,
        known_hosts: String,
        nodes: Vec<SshPeer>,
    },
    /// In place of `Introduce` where there is no sshd: lets in the nodes that hold this secret.
    /// Answered with `Done`.
    Listen {
        secret: String,
    },
    /// Answered with the greeting of the agent inside the node's container, which takes over the session.
    EnterContainer,
    /// Begins a sync. Then come any number of `Entries`, and `Compare`, which is answered with `Needed`.
    /// Each needed file follows as `Data` and `EndOfFile`, and the last is answered with `Done`.
    Sync(Destination),
    Entries(Vec<Entry>),
    Compare,
    Data(ByteBuf),
    EndOfFile,
    /// Answered with `Job`.
    Submit(Box<JobSpec>),
    /// Answered with `Jobs`, the newest first.
    Jobs,
    /// Answered with `Jobs`: those that were cancelled, once they have ended.
    Cancel(Vec<JobId>),
    /// Answered with `NoSuchJob`, or with `LogStart`, any amount of `Output`, and `Job`. None is the latest job.
    Logs {
        job: Option<JobId>,
        start: LogStart,
        follow: bool,
    },
    /// Answered with `Done`.
    SetAutostop(Option<AutostopPolicy>),
    /// Answered with any amount of `Output`, and `Exited`. Closing the stream before then ends the script.
    Run(Script),
    /// Ends what a script left in the background. Answered with `Done`.
    EndScript {
        mark: String,
    },
    /// Stops or removes this node. Answered with `Done`, unless the node is gone first.
    End(Ending),
    /// Shows that this node could end that way, and changes nothing. Answered with `Done` or `Unproven`.
    ProveEnding {
        how: Ending,
        probe: Option<Probe>,
    },
    /// Answered with `Autostop`.
    CheckAutostop,
    /// The user is stopping this node, so autostop must not resume when it next boots. It goes on
    /// until then, in case the stop fails. Answered with `Done`.
    ExpectStop,
    /// Answered at once with `Done`, or with the first `Obstacle` to running jobs.
    CheckReadiness(Needs),
    /// Answered with `Done`. From then on the session carries that TCP connection's bytes.
    Connect {
        host: String,
        port: u16,
    },
    /// Answered with `Done`. From then on the session speaks SFTP.
    Sftp,
    /// [`Self::End`], with no more than these milliseconds for uploading what is left.
    EndWithin(Ending, u64),
    /// While a script runs: its processes get these milliseconds once the stream is closed.
    Grace(u64),
    /// For a head that has limits. Answered with `Done`.
    SetBudget(BudgetAlarms),
    /// Answered with `Done`.
    SetHooks(NodeHooks),
    /// The user is about to end the node. Answered with `Done`, once its hooks have run and its
    /// notices are out.
    PrepareToEnd(HookEvent),
    /// Answered with `Output`. None is the event that was fired last.
    HookLog(Option<HookEvent>),
    /// Answered at once with `Done`.
    Notify {
        url: String,
        notice: Notice,
    },
    /// Answered with `Sample`.
    Sample {
        gpus: u32,
    },
    /// Asks the head for the latest samples of each of the first `nodes`. Answered with `History`.
    History {
        nodes: u32,
        most: u32,
    },
    /// Answered with `GpuUse`.
    GpuUse(Vec<JobId>),
    /// After `Introduce`: has the head log in to each of these, unless it has a tunnel there
    /// already. Answered with `Tunnels`.
    OpenTunnels(Vec<Worker>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Failed(String),
    Facts(Facts),
    /// Positions among the entries.
    Needed(Vec<u32>),
    Job(Box<Job>),
    Jobs(Vec<Job>),
    NoSuchJob,
    LogStart {
        job: JobId,
        offset: u64,
    },
    Output(ByteBuf),
    /// As a shell reports it.
    Exited(i32),
    Unproven(Refusal),
    Autostop(AutostopState),
    Obstacle(Obstacle),
    Sample(Sample),
    History(Vec<Vec<Sample>>),
    /// Each job's mean, in percent.
    GpuUse(Vec<Option<f64>>),
    Tunnels(Tunnels),
}

/// What the host needs to know so that other nodes can reach this one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// The path of the agent's program.
    pub agent: String,
    /// Where `Introduce` puts its ssh config.
    pub ssh_config: String,
    /// Where `Listen` puts its secret, and the port that it listens on.
    pub link_secret: String,
    pub link_port: Option<u16>,
}

/// A node, as an ssh config names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SshPeer {
    /// The name under which `known_hosts` has its key.
    pub alias: String,
    /// Other names that scripts use for it.
    pub names: Vec<String>,
    pub host: String,
    pub port: u16,
    pub user: String,
}

/// A node that the head is to log in to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worker {
    /// That of its [`SshPeer`].
    pub alias: String,
    pub node_id: String,
}

/// The head's ways to its workers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tunnels {
    /// For each worker that let the head in: a socket on the head, where every connection is a
    /// session with that worker's agent.
    pub sockets: Vec<Option<String>>,
    /// With the keys of the workers that it met for the first time.
    pub known_hosts: String,
}

/// Where a sync goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    /// A path as a task writes it.
    pub target: String,
    /// For a source that is one file: its name inside the target, if that proves to be a folder.
    pub file_name: Option<String>,
    /// The cluster's public key, which must stay among those that the login accepts.
    pub login_key: Option<String>,
}

/// A file, folder or link that is being synced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Below the target, or empty for the target itself. A folder comes before what it holds.
    pub path: ByteBuf,
    pub kind: EntryKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EntryKind {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        size: u64,
        modified_seconds: i64,
        modified_nanos: u32,
    },
    Link {
        to: ByteBuf,
    },
}

/// Where in a log to begin.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum LogStart {
    Offset(u64),
    LastLines(u64),
    LastBytes(u64),
}

/// One rank's part of a stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Script {
    /// Names the script in bash's messages.
    pub name: String,
    pub text: String,
    pub variables: Vec<(String, String)>,
    pub tools: Vec<String>,
    /// In the environment of all its processes, so that they can be found if the agent dies.
    pub mark: String,
}

/// When a cluster ends itself, and how. The head node stores it.
#[derive(Clone, Serialize, Deserialize)]
pub struct AutostopPolicy {
    /// The greatest value stands for never, where only limits end the cluster.
    pub idle_seconds: u64,
    /// If not, the time counts from when the policy was set.
    pub wait_for_jobs: bool,
    /// Whether an ssh login with a terminal keeps the cluster busy.
    pub wait_for_ssh: bool,
    /// Bash, and the seconds that it may take.
    pub hook: Option<(String, u64)>,
    /// Every node, the head first.
    pub nodes: Vec<(Peer, Ending)>,
    /// Ending the head removes it, so nobody can have started it again on purpose.
    #[serde(default)]
    pub is_final: bool,
    /// The user wants it removed, even if its nodes can only stop.
    #[serde(default)]
    pub removes: bool,
    #[serde(default)]
    pub limits: Option<NodeLimits>,
    #[serde(default)]
    pub webhook: Option<Webhook>,
}

/// How a node stops or removes itself.
#[derive(Clone, Serialize, Deserialize)]
pub enum Ending {
    PowerOff,
    /// For a node that is a folder on the user's own machine.
    Folder {
        remove: bool,
    },
    /// The first request that is accepted does it.
    Requests {
        authority: Authority,
        requests: Vec<HttpRequest>,
    },
    /// For a container whose first process exits when it is told to.
    FirstProcess,
    /// For a guest on a machine that is not aloft's, whose keeper does it.
    Guest {
        remove: bool,
    },
}

/// What `agent terminal` reads. Whichever version of the agent a node has may be given it.
#[derive(Serialize, Deserialize)]
pub enum TerminalInput {
    Keys(Vec<u8>),
    Size { columns: u16, rows: u16 },
}

/// A harmless request, which a node sends with the key that it would end itself with.
#[derive(Clone, Serialize, Deserialize)]
pub enum Probe {
    /// The cloud must accept it.
    Accepted(HttpRequest),
    /// The cloud may not know it, but must answer, with no redirect and no objection to the key.
    Answered(HttpRequest),
}

/// Why a node cannot end itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub why: String,
    /// That of the cloud's answer, if there was one.
    pub status: Option<u16>,
    /// Whether trying again may help.
    pub may_pass: bool,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self {
            why: error.to_string(),
            status: None,
            may_pass: false,
        }
    }
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal.why)
    }
}

/// What a head node knows of its autostop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AutostopState {
    /// There is no trace of one, as on a disk that was erased.
    Lost,
    /// It was cancelled, or it has fired and the node was started again.
    SwitchedOff,
    Set(AutostopHealth),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AutostopHealth {
    /// No process was there to fire it until this check.
    pub was_unwatched: bool,
    pub is_ending: bool,
    /// Why it could not end the cluster, or would not be able to.
    pub failure: Option<String>,
    /// Why a reboot would end it.
    pub why_no_resumption: Option<String>,
    /// All that it is waiting for, in words.
    pub holds: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
}

/// The header that lets a node's requests in: `header: prefix` and then the key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Authority {
    pub header: String,
    pub prefix: String,
    pub key: Key,
}

/// Where a node finds its key.
#[derive(Clone, Serialize, Deserialize)]
pub enum Key {
    Given(String),
    /// From the node's environment, or a shell assignment in `file`.
    Variable {
        name: String,
        file: Option<String>,
    },
    /// The `access_token` in the reply.
    Fetched(HttpRequest),
}
