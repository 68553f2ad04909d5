//! Each cloud's plugin against its simulation.
