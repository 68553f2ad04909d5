//! The FluidStack plugin against the simulated FluidStack.

mod calls;
mod commands;
