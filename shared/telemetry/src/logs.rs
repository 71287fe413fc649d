use std::io::IsTerminal;

use lockstep_config::LogFormat;
use tracing_subscriber::EnvFilter;

pub fn init_logs(format: LogFormat) {
    // rdkafka logs even the end of a partition as an error. What matters reaches us as a result.
    let filter = EnvFilter::new(format!("info,rdkafka=off,{}", std::env::var("RUST_LOG").unwrap_or_default()));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
