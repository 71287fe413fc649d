//! The codecs against real MySQL, and against events that no current server writes.

mod bounds;
mod charsets;
mod collations;
mod damage;
mod events;
mod model;
mod oracle;
mod samples;
mod server;
mod types;
