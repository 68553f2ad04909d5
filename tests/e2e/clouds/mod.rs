//! Each cloud's plugin against its simulation.

mod gcp;
mod runpod;
