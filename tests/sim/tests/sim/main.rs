//! Tests of the simulations themselves, by plain HTTP and ssh.

mod machines;
mod plain;
mod runpod;
mod serving;
