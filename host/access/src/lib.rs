//! A plugin's way to its cloud. This is the only crate that holds a key: it checks each request
//! against the manifest, adds the credential on the way out and removes it from the reply.

mod account;
mod client;
mod docker_login;
pub mod download;
mod environment;
mod failure;
mod gateway;
mod iam;
mod origin;
mod pace;
mod pod_exec;
mod scheme;
mod scrub;
mod secret_fields;
mod shown_body;
pub mod store;
mod surroundings;
mod tap;
pub mod webhook;

pub use account::AccountHold;
pub use environment::Environment;
pub use failure::Failure;
pub use gateway::{Gateway, GatewayOptions, Request, Response, Trace};
pub use iam::check_iam_request;
pub use origin::Endpoint;
pub use pace::Pace;
pub use scheme::kubeconfig::ORIGIN as KUBECONFIG_ORIGIN;
pub use scrub::{Placeholder, scrub_text};
pub use secret_fields::Secrets;
pub use tap::{Tap, check_origin};
