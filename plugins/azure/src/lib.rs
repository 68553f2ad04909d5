//! Nodes that are Azure virtual machines, through Azure Resource Manager.

mod size;

use aloft_sdk::{
    Account, Batch, Context, Creation, Error, File, Listing, Machine, MachineRef, Order, Progress, Provider, Query,
    Result, skypilot,
};

aloft_sdk::plugin!(Azure, manifest = "../manifest.toml", prices = "../prices.toml");

pub struct Azure;

impl Provider for Azure {
    fn new(_: Context) -> Self {
        Self
    }

    fn catalog(&self) -> Result<Listing> {
        Self::parse_catalog(&skypilot::download("azure/vms.csv")?, &[])
    }

    fn parse_catalog(csv: &[u8], _: &[File]) -> Result<Listing> {
        Ok(skypilot::read(csv, size::describe)?.finish(|_| false))
    }

    fn identify(&self, _: Option<&str>) -> Result<Account> {
        only_plans()
    }

    fn create(&self, _: &Order, _: &Batch, _: Option<&str>) -> Result<Creation> {
        only_plans()
    }

    fn machines(&self, _: &Query) -> Result<Vec<Machine>> {
        only_plans()
    }

    fn terminate(&self, _: &MachineRef, _: Option<&str>) -> Result<Progress> {
        only_plans()
    }
}

fn only_plans<T>() -> Result<T> {
    Err(Error::unsupported("the Azure plugin can only plan so far"))
}
