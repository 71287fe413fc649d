//! Decides when each change of the DDL topic runs, and takes it through its phases.

pub mod attempts;
pub mod damage;
pub mod dispatcher;
pub mod forgetting;
pub mod job;
pub mod losses;
pub mod phases;
pub mod predecessor;
pub mod requests;
pub mod settings;
pub mod timeline;
pub mod transfer;
