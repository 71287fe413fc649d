//! How long the server keeps its binlog.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use mysql_async::Row;

use crate::server::{Server, error_code};

/// The setting that decides.
pub struct Retention {
    pub setting: &'static str,
    pub span: Span,
}

#[derive(Debug, PartialEq)]
pub enum Span {
    ForEver,
    Limited(Duration),
    /// The account may not ask.
    Unknown,
}

pub const ON_RDS: &str = "binlog retention hours";

impl Server {
    pub async fn retention(&self) -> Result<Retention> {
        let mut control = self.control().await?;
        // Amazon RDS purges by a setting of its own, and with none as soon as it can.
        let on_rds = match control.query::<Row>("CALL mysql.rds_show_configuration").await {
            Ok(rows) => Some(rows),
            Err(error) if error_code(&error).is_some() => None,
            Err(error) => return Err(error),
        };
        let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
            ('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge', 'basedir')";
        let variables: HashMap<String, String> = control.query(sql).await?.into_iter().collect();
        let value = |name: &str| variables.get(name).map_or("", String::as_str);
        let seconds = |number: &str, unit: f64| Duration::from_secs_f64(number.parse().unwrap_or(0.0) * unit);
        if let Some(rows) = on_rds {
            let text = |row: &Row, column| row.get_opt::<String, usize>(column).and_then(Result::ok);
            let hours = rows.iter().find(|row| text(row, 0).as_deref() == Some(ON_RDS)).and_then(|row| text(row, 1));
            return Ok(Retention { setting: ON_RDS, span: Span::Limited(seconds(&hours.unwrap_or_default(), 3600.0)) });
        }
        if value("basedir").starts_with("/rdsdbbin/") {
            return Ok(Retention { setting: ON_RDS, span: Span::Unknown });
        }
        let settings = [("binlog_expire_logs_seconds", 1.0), ("expire_logs_days", 86_400.0)];
        let mut limits = settings.into_iter().map(|(setting, unit)| (setting, seconds(value(setting), unit)));
        Ok(
            match limits.find(|(_, limit)| !limit.is_zero()).filter(|_| value("binlog_expire_logs_auto_purge") != "OFF")
            {
                Some((setting, limit)) => Retention { setting, span: Span::Limited(limit) },
                None => Retention { setting: settings[0].0, span: Span::ForEver },
            },
        )
    }
}
