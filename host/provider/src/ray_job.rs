//! A Ray job that the cloud runs by itself.

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{Millis, Pairs};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RayJob {
    pub version: String,
    pub num_cpus: Option<u32>,
    pub num_gpus: Option<u32>,
    pub resources: BTreeMap<String, f64>,
    pub entrypoint_num_cpus: Option<f64>,
    pub entrypoint_num_gpus: Option<f64>,
    pub entrypoint_resources: BTreeMap<String, f64>,
    pub prelude: Option<String>,
    pub run: String,
    pub variables: Pairs,
    /// Never stored.
    #[serde(skip)]
    pub secrets: BTreeMap<String, SecretString>,
    /// These two are for the host alone: the task's name, and what makes a repeated launch harmless.
    pub name: Option<String>,
    pub token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RayJobState {
    Pending,
    Running,
    Succeeded,
    Failed,
    FailedDriver,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RayJobStatus {
    pub state: RayJobState,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub submitted_at: Millis,
    pub started_at: Option<Millis>,
    pub ended_at: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogPart {
    pub content: Vec<u8>,
    pub cursor: String,
}
