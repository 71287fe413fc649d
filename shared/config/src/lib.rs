//! Lockstep's settings.
