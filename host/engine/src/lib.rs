//! Plans, buys machines, runs jobs on them and gives them back. It never prints: progress arrives as
//! [`Event`]s. Any call may be dropped, or the process killed, at any point; the record then still
//! covers everything that may exist.

mod buckets;
mod catalogs;
mod check;
mod cloud;
mod cost;
mod engine;
mod error;
mod event;
mod folders;
mod launch;
mod node;
mod planning;
mod ray;
mod ray_job;

pub use aloft_node::job::{Job, JobId, JobStatus};
pub use aloft_node::{PodShell, Shell};
pub use aloft_state::{Attempt, Cluster, Control, Status};
pub use buckets::{BucketMount, KnownBucket};
pub use check::CloudCheck;
pub use cloud::gc::{Orphan, Orphans};
pub use cloud::power::StartOptions;
pub use cost::ClusterCost;
pub use engine::{Engine, EngineOptions};
pub use error::{Details, Error, ErrorKind, Result, Tried};
pub use event::{Event, Events};
pub use folders::Folders;
pub use launch::{Launch, LaunchOptions};
pub use node::health::Health;
pub use node::jobs::{Cancel, LogOptions, Started};
pub use node::stash::Stash;
pub use planning::{Plan, Scope};
pub use ray_job::RayManifest;
