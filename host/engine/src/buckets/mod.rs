//! A task's buckets: found before anything is bought, then made and filled, then put on the nodes.

mod created;
mod find;
mod on_nodes;

use std::path::PathBuf;

use aloft_access::store::{Bucket, NodeLogin, StoreError};
use serde::{Deserialize, Serialize};

pub use created::KnownBucket;
pub(crate) use on_nodes::restore;

use crate::{Error, ErrorKind};

/// In a bucket that aloft created, this object holds the same token as its record.
const MARK: &str = ".aloft-bucket";

/// A bucket of `file_mounts`, with all that a node needs for it. Serializing it writes its credential out.
#[derive(Clone, Serialize, Deserialize)]
pub struct BucketMount {
    target: String,
    bucket: Bucket,
    /// Within the bucket.
    path: String,
    is_file: bool,
    mode: Mode,
    is_read_only: bool,
    /// For rclone.
    flags: Vec<String>,
    is_public: bool,
    /// Only with the user's consent.
    login: Option<NodeLogin>,
    is_persistent: bool,
    /// Set if this very launch created it.
    token: Option<String>,
    /// For a bucket that is named, until it has been filled: each file or folder on this machine, and where it goes.
    #[serde(skip)]
    to_do: Option<Vec<(PathBuf, String)>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Copy,
    Mount,
    MountCached,
}

impl BucketMount {
    pub fn url(&self) -> String {
        self.bucket.url()
    }

    /// The store whose credential the nodes will be given, if any.
    pub fn credential(&self) -> Option<&str> {
        self.login.as_ref().map(|_| self.bucket.store.as_str())
    }
}

fn of_store(url: &str) -> impl Fn(StoreError) -> Error {
    move |error| match error {
        StoreError::Invalid(message, hint) => Error::invalid(message, hint),
        StoreError::Denied(why) => Error::new(
            ErrorKind::Auth,
            format!("{url} is denied: {why}"),
            "check your credentials and the bucket's policy; the name may also be somebody else's",
        ),
        StoreError::Failed(why) => Error::new(
            ErrorKind::Cloud,
            format!("{url}: {why}"),
            "check your network and the store's endpoint; then try again",
        ),
    }
}
