use std::sync::Arc;

use crate::Tried;

/// Something that the user may want to see while a call runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A step has begun, and the one before it is over.
    Step(String),
    /// What the current step is waiting for.
    Waiting(String),
    /// Bytes of files, over all nodes.
    Sending {
        sent: u64,
        total: u64,
    },
    /// The launch moves on from this place.
    FailedOver(Tried),
    Warning(String),
    /// A request to a cloud, or a plugin's own message, with no secret in it.
    Trace(String),
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;
