//! aloft never loses track of something that bills, and never deletes what is not its own.

mod failover;
mod kills;
mod random;
mod recovery;
mod rig;
mod sweep;
mod zones;
