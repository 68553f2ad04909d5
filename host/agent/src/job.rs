//! Jobs, as the queue stores them.

use serde::{Deserialize, Serialize};

use crate::protocol::Peer;

pub type JobId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobStatus {
    Pending,
    SettingUp,
    Running,
    Succeeded,
    Failed,
    FailedSetup,
    FailedDriver,
    Cancelled,
}

impl JobStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::SettingUp | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::SettingUp => "SETTING_UP",
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::FailedSetup => "FAILED_SETUP",
            Self::FailedDriver => "FAILED_DRIVER",
            Self::Cancelled => "CANCELLED",
        }
    }
}

/// What a job holds on each of its nodes while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub nodes: u32,
    pub gpus: f64,
    pub cpus: Option<f64>,
}

/// The nodes of a cluster, which are all alike.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub nodes: u32,
    pub gpus: u32,
    pub cpus: f64,
}

/// One node of a running job, and its GPUs there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub node: u32,
    pub gpus: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: Option<String>,
    pub user: String,
    pub status: JobStatus,
    /// Why it failed.
    pub reason: Option<String>,
    pub demand: Demand,
    pub capacity: Capacity,
    pub seats: Vec<Seat>,
    /// Milliseconds since 1970.
    pub submitted_at: i64,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    /// The agent that took the job, which is the one that can talk to its peers.
    pub agent: std::path::PathBuf,
    /// Makes a repeated submission harmless.
    pub token: String,
}

/// What a job runs. It holds secrets, so it is kept apart and only until `run` starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    pub token: String,
    pub name: Option<String>,
    pub user: String,
    pub setup: Option<String>,
    pub run: Option<String>,
    pub variables: Vec<(String, String)>,
    /// `SKYPILOT_TASK_ID`, less the job's number.
    pub task_id_prefix: String,
    pub demand: Demand,
    pub capacity: Capacity,
    /// Every node, the head first.
    pub nodes: Vec<Peer>,
}
