//! What aloft remembers. This is the only crate that knows SQL.

mod documents;
mod error;
mod records;
mod store;

pub use documents::Document;
pub use error::StateError;
pub use records::{Attempt, Cluster, Control, Holdings, Request, Status, Step, Usage, random_id};
pub use store::{ClusterLock, Store};

type Result<T> = std::result::Result<T, StateError>;
