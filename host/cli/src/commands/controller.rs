//! What runs on a controller. Only aloft itself calls it.

use aloft::Setup;
use aloft::controller::remote::{self, Opened};
use aloft::engine::Result;

use crate::Code;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Answer the request on standard input
    Answer,
    /// See to the jobs and services until there are none
    Run,
}

impl Args {
    pub async fn run(self) -> Result<Code> {
        let open: remote::Opener = |variables, events| {
            let mut setup = Setup::default();
            (setup.environment, setup.events) = (variables.into_iter().collect(), events);
            setup.open().map(|aloft| Opened { engine: aloft.engine, clouds: aloft.clouds })
        };
        match self {
            Self::Answer => remote::answer(),
            Self::Run => remote::run(open).await,
        }
        .map(|()| 0)
    }
}
