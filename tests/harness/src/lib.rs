//! Runs Lockstep on the local stack and compares both sides.
