//! What several tests share.

pub mod load;
pub mod reader;
pub mod rig;
pub mod traffic;
