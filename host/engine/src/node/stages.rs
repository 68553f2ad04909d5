//! What a job runs: the task's own scripts, and those that aloft puts around them.

use aloft_node::job::{Reach, Stage};
use aloft_task::Task;

pub(crate) struct Script {
    /// Makes a repeated submission harmless.
    pub token: String,
    pub setup: Vec<Stage>,
    pub run: Vec<Stage>,
    pub finish: Vec<Stage>,
}

impl Script {
    pub fn of_task(task: &Task, with_setup: bool, token: String) -> Self {
        let setup = task.setup.iter().filter(|_| with_setup);
        Self {
            token,
            setup: setup.map(|text| Stage::of_task("setup", text, Reach::Every)).collect(),
            run: task.run.iter().map(|text| Stage::of_task("run", text, Reach::Seats)).collect(),
            finish: Vec::new(),
        }
    }
}
