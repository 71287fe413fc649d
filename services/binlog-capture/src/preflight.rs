//! What capture needs of MySQL's settings.

use std::collections::HashMap;

use anyhow::Result;
use lockstep_telemetry::Fatal;

pub const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', \
    'gtid_mode', 'server_uuid', 'server_id', 'lower_case_table_names', 'system_time_zone', 'version')";

#[derive(Clone, Debug)]
pub struct Facts {
    pub server_uuid: String,
    pub server_id: u32,
    pub major_version: Option<u32>,
    pub uses_gtids: bool,
    pub lower_case_names: bool,
    pub system_zone_is_utc: bool,
}

pub fn check(variables: &HashMap<String, String>) -> Result<Facts> {
    let value = |name: &str| variables.get(name).map_or("", String::as_str);
    if value("version").contains("MariaDB") {
        return Err(Fatal(
            "the source is MariaDB, which Lockstep does not support; point mysql.address at MySQL".into(),
        )
        .into());
    }
    for (name, wanted, fix) in [
        ("log_bin", "ON", "start MySQL with --log-bin"),
        ("binlog_format", "ROW", "run SET PERSIST binlog_format = 'ROW' and reconnect the applications"),
    ] {
        if value(name) != wanted {
            return Err(Fatal(format!("MySQL's {name} is {}, and must be {wanted}; {fix}", value(name))).into());
        }
    }
    Ok(Facts {
        server_uuid: value("server_uuid").into(),
        server_id: value("server_id").parse().unwrap_or_default(),
        major_version: value("version").split('.').next().and_then(|major| major.parse().ok()),
        uses_gtids: value("gtid_mode") == "ON",
        lower_case_names: value("lower_case_table_names") != "0",
        system_zone_is_utc: value("system_time_zone") == "UTC",
    })
}
