//! Nodes that are Compute Engine VMs or Cloud TPUs.

mod catalog;
mod hardware;

use aloft_sdk::{
    Account, Batch, Context, Creation, Error, File, Listing, Machine, MachineRef, Order, Progress, Provider, Query,
    Result, skypilot,
};

aloft_sdk::plugin!(Gcp, manifest = "../manifest.toml", prices = "../prices.toml");

pub struct Gcp;

impl Provider for Gcp {
    fn new(_: Context) -> Self {
        Self
    }

    fn catalog(&self) -> Result<Listing> {
        catalog::parse(&skypilot::download("gcp/vms.csv")?)
    }

    fn parse_catalog(csv: &[u8], _: &[File]) -> Result<Listing> {
        catalog::parse(csv)
    }

    fn identify(&self, _: Option<&str>) -> Result<Account> {
        Err(plans_only())
    }

    fn create(&self, _: &Order, _: &Batch, _: Option<&str>) -> Result<Creation> {
        Err(plans_only())
    }

    fn machines(&self, _: &Query) -> Result<Vec<Machine>> {
        Err(plans_only())
    }

    fn terminate(&self, _: &MachineRef, _: Option<&str>) -> Result<Progress> {
        Err(plans_only())
    }
}

fn plans_only() -> Error {
    Error::unsupported("the plugin can plan, but not yet launch")
}
