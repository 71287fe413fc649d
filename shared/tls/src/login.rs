//! Explains a failed connection over the MySQL protocol, which MySQL and Doris both speak.

use anyhow::anyhow;
use lockstep_config::Address;
use mysql_async::{DriverError, Error};

use crate::certificate_fix;

const SECURE_TRANSPORT_REQUIRED: u16 = 3159;

pub struct Login<'a> {
    /// `MySQL` or `Doris`.
    pub server: &'a str,
    pub address: &'a Address,
    /// The setting that holds the address, with its section.
    pub setting: &'a str,
    pub uses_tls: bool,
}

impl Login<'_> {
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let Self { server, address, setting, uses_tls } = self;
        let section = server.to_lowercase();
        match error {
            Error::Server(error) if error.code == SECURE_TRANSPORT_REQUIRED => {
                anyhow!("{server} at {address} demands TLS; set {section}.tls = true")
            }
            Error::Server(error) => {
                // An account that requires TLS is refused just like a wrong password.
                let or =
                    if *uses_tls { String::new() } else { format!(", and {section}.tls if the account needs TLS") };
                let fix = format!("check {section}.user and {section}.password{or}");
                anyhow!("{server} at {address} refused the login ({}); {fix}", error.message)
            }
            Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                anyhow!("{server} at {address} offers no TLS; turn it on there, or unset {section}.tls")
            }
            error => {
                let cause = error.to_string();
                let fix = certificate_fix(&cause, &section, setting).unwrap_or_else(|| format!("check {setting}"));
                anyhow!("cannot reach {server} at {address} ({cause}); {fix}")
            }
        }
    }
}
