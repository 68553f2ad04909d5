//! What runs on a controller: [`answer`] for each request, and [`run`] for as long as there is work.

mod clusters;
mod home;
mod job;
mod logs;
mod probe;
mod replica;
mod requests;
mod room;
mod scaling;
mod service;
mod watcher;

pub use requests::answer;
pub use watcher::{Opener, run};
