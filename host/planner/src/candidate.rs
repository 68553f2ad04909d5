//! One way to run a task.

use std::sync::Arc;

use aloft_provider::catalog::{MachineType, Place};
use aloft_provider::{Accelerator, Manifest};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::price::Price;
use crate::search::Hit;
use crate::{Catalog, Source};

/// A cloud to plan for.
pub struct Market {
    pub manifest: Manifest,
    pub catalog: Catalog,
}

/// The part of a divisible machine that a task takes.
pub(crate) struct Share {
    pub vcpus: f64,
    pub memory_gib: f64,
    pub accelerator: Option<Accelerator>,
}

/// What a cloud sells, and at what price.
pub(crate) struct Sale {
    pub market: Arc<Market>,
    pub hit: Hit,
    pub share: Option<Box<Share>>,
    pub disk_price: Option<f64>,
}

#[derive(Clone)]
pub struct Candidate {
    /// Shared, since like stages of a pipeline each have a copy of every candidate.
    pub(crate) sale: Arc<Sale>,
    /// The position, among the task's alternatives, of the one that this satisfies.
    pub alternative: usize,
    pub use_spot: bool,
}

impl Candidate {
    pub fn manifest(&self) -> &Manifest {
        &self.sale.market.manifest
    }

    pub fn cloud(&self) -> &str {
        &self.sale.market.manifest.name
    }

    pub fn instance_type(&self) -> &str {
        &self.host().name
    }

    pub fn architecture(&self) -> &str {
        &self.host().architecture
    }

    pub fn vcpus(&self) -> f64 {
        self.sale
            .share
            .as_ref()
            .map_or(self.host().vcpus, |share| share.vcpus)
    }

    pub fn memory_gib(&self) -> f64 {
        self.sale
            .share
            .as_ref()
            .map_or(self.host().memory_gib, |share| share.memory_gib)
    }

    pub fn accelerator(&self) -> Option<&Accelerator> {
        match &self.sale.share {
            Some(share) => share.accelerator.as_ref(),
            None => self.add_on().unwrap_or(self.host()).accelerator.as_ref(),
        }
    }

    pub fn region(&self) -> &str {
        &self.first_place().region
    }

    /// None where any zone of the region will do.
    pub fn zone(&self) -> Option<&str> {
        self.first_place()
            .zone
            .as_deref()
            .filter(|_| self.sale.hit.in_one_zone)
    }

    /// Each zone to try in turn: a single None on a cloud without zones.
    pub fn zones(&self) -> impl Iterator<Item = Option<&str>> {
        self.sale.hit.places.iter().map(|&place| {
            self.sale.market.catalog.places()[place as usize]
                .zone
                .as_deref()
        })
    }

    /// Dollars an hour for one node, if the cloud says.
    pub fn hourly_price(&self) -> Option<f64> {
        self.sale.hit.price.dollars()
    }

    /// The part of [`Self::hourly_price`] that is for the disk, where the cloud's plugin prices that.
    pub fn disk_hourly_price(&self) -> Option<f64> {
        self.hourly_price().and(self.sale.disk_price)
    }

    /// Whether it costs something, and its price list does not say how much.
    pub fn has_unknown_price(&self) -> bool {
        self.sale.hit.price == Price::Unknown
    }

    pub fn is_sold_out(&self) -> bool {
        self.sale.hit.sold_out
    }

    pub fn is_approximate(&self) -> bool {
        self.sale.market.catalog.is_approximate()
    }

    /// The date of the plugin's own list prices, if its price is one of them.
    pub fn list_price_date(&self) -> Option<&str> {
        match &self.sale.market.catalog.provenance().source {
            Source::ListPrices(as_of) => Some(as_of),
            Source::Fetched | Source::Imported => None,
        }
    }

    /// Features of the cloud that this machine type or place does not have.
    pub fn lacks(&self) -> impl Iterator<Item = &str> {
        let machines = self.add_on().into_iter().chain([self.host()]);
        machines
            .flat_map(|machine| &machine.lacks)
            .chain(&self.first_place().lacks)
            .map(String::as_str)
    }

    fn host(&self) -> &MachineType {
        &self.sale.market.catalog.machine_types()[self.sale.hit.host as usize]
    }

    fn add_on(&self) -> Option<&MachineType> {
        self.sale
            .hit
            .add_on
            .map(|add_on| &self.sale.market.catalog.machine_types()[add_on as usize])
    }

    fn first_place(&self) -> &Place {
        &self.sale.market.catalog.places()[self.sale.hit.places[0] as usize]
    }
}

/// `{"A100": 8}`, with no `.0` on a whole count.
pub struct Counted<'a>(pub &'a Accelerator);

impl Serialize for Counted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Accelerator { name, count } = self.0;
        if count.fract() == 0.0 {
            serializer.collect_map([(name, *count as u64)])
        } else {
            serializer.collect_map([(name, count)])
        }
    }
}

impl Serialize for Candidate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Candidate", 12)?;
        fields.serialize_field("cloud", self.cloud())?;
        fields.serialize_field("instance_type", self.instance_type())?;
        fields.serialize_field("region", self.region())?;
        fields.serialize_field("zone", &self.zone())?;
        fields.serialize_field("accelerators", &self.accelerator().map(Counted))?;
        fields.serialize_field("use_spot", &self.use_spot)?;
        fields.serialize_field("hourly_price_per_node", &self.hourly_price())?;
        fields.serialize_field("vcpus", &self.vcpus())?;
        fields.serialize_field("memory_gib", &self.memory_gib())?;
        fields.serialize_field("architecture", self.architecture())?;
        fields.serialize_field("sold_out", &self.is_sold_out())?;
        fields.serialize_field("approximate", &self.is_approximate())?;
        fields.end()
    }
}
