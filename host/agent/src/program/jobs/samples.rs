//! Jobs for tests.

use aloft_agent::job::{Capacity, Demand, Job, JobId, JobSpec, JobStatus};
use aloft_agent::protocol::Peer;

pub const CAPACITY: Capacity = Capacity {
    nodes: 2,
    gpus: 2,
    cpus: 4.0,
};

const ONE_GPU: Demand = Demand {
    nodes: 1,
    gpus: 1.0,
    cpus: None,
};

pub fn job(id: JobId, status: JobStatus) -> Job {
    Job {
        id,
        name: None,
        user: String::new(),
        status,
        reason: None,
        exit_code: None,
        lost_node: false,
        demand: ONE_GPU,
        capacity: CAPACITY,
        seats: Vec::new(),
        submitted_at: 0,
        started_at: None,
        ended_at: None,
        agent: Default::default(),
        token: format!("token{id}"),
    }
}

pub fn spec() -> JobSpec {
    let peer = |address: &str| Peer {
        address: address.into(),
        command: Vec::new(),
    };
    JobSpec {
        token: "new".into(),
        name: None,
        user: String::new(),
        setup: Vec::new(),
        run: Vec::new(),
        finish: Vec::new(),
        variables: Vec::new(),
        task_id_prefix: "task-".into(),
        demand: ONE_GPU,
        capacity: CAPACITY,
        nodes: vec![peer("head"), peer("worker")],
        webhook: None,
    }
}
