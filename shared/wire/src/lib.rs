//! The records on Lockstep's topics.
