//! Each cloud's plugin against its simulation.

mod aws;
mod firewall;
mod gcp;
mod runpod;
