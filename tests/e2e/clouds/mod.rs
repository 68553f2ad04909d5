//! Each cloud's plugin against its simulation.

mod runpod;
