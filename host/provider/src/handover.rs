use serde::{Deserialize, Serialize};

use crate::Pairs;

/// A credential in a form that another machine can use, and that will not expire there. It holds secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub variables: Pairs,
    /// Each path is below the home folder.
    pub files: Pairs,
}
