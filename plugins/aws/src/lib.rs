//! Nodes that are EC2 instances.

mod catalog;

use aloft_sdk::{
    Account, Batch, Context, Creation, Error, File, Listing, Machine, MachineRef, Order, Progress, Provider, Query,
    Result, skypilot,
};

aloft_sdk::plugin!(Aws, manifest = "../manifest.toml", prices = "../prices.toml");

pub struct Aws;

fn unavailable<T>() -> Result<T> {
    Err(Error::unsupported("aloft cannot launch on AWS yet"))
}

impl Provider for Aws {
    fn new(_: Context) -> Self {
        Self
    }

    fn catalog(&self) -> Result<Listing> {
        catalog::parse(&skypilot::download("aws/vms.csv")?, &[])
    }

    fn parse_catalog(csv: &[u8], companions: &[File]) -> Result<Listing> {
        catalog::parse(csv, companions)
    }

    fn identify(&self, _: Option<&str>) -> Result<Account> {
        unavailable()
    }

    fn create(&self, _: &Order, _: &Batch, _: Option<&str>) -> Result<Creation> {
        unavailable()
    }

    fn machines(&self, _: &Query) -> Result<Vec<Machine>> {
        unavailable()
    }

    fn terminate(&self, _: &MachineRef, _: Option<&str>) -> Result<Progress> {
        unavailable()
    }
}
