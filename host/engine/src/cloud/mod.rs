//! Everything that is asked of a cloud. Nothing here decides a cluster's status, or talks to a node.

mod abilities;
mod bid;
mod boot;
mod capacity;
mod check;
mod client;
mod hosts;
mod listing;
mod order;
mod orphans;
pub(crate) mod power;
mod purchase;
mod registry;
mod request;
mod retry;
mod shared_calls;
mod teardown;

pub(crate) use abilities::{Abilities, SelfEnding};
pub(crate) use bid::Bid;
pub(crate) use boot::{await_running, blame_image, state_name};
pub(crate) use capacity::{find_capacities, reservation_notice};
pub use check::CloudCheck;
pub(crate) use check::check_clouds;
pub(crate) use client::CloudClient;
pub(crate) use hosts::inspect_pools;
pub(crate) use listing::MachineList;
pub(crate) use order::{Hardware, new_order, unknown_config_key};
pub(crate) use orphans::list_machines_of;
pub use orphans::{Orphan, Orphans};
pub(crate) use purchase::Purchase;
pub(crate) use registry::{CloudClients, CloudRegistry, current_attempt};
pub(crate) use request::{doubt_lost_request, outwait_create};
pub(crate) use retry::Retries;
pub(crate) use teardown::{Teardown, Wait};
