//! Every topic's settings are explicit, so that a broker's defaults cannot expire state or refuse a row.

#[derive(Clone, Copy, Debug)]
pub enum TopicKind {
    Rows,
    /// Keeps every record for ever.
    History,
    /// Keeps each key's latest record for ever.
    State,
}

impl TopicKind {
    pub(crate) fn settings(self, config: &lockstep_config::Kafka) -> Vec<(&'static str, String)> {
        const FOR_EVER: &str = "-1";
        const HOUR_MS: u32 = 3_600_000;
        let retention = config.retention.as_millis().to_string();
        let (cleanup, retention_ms, compaction_lag) = match self {
            // The lag keeps compaction away from rows that a sink may not have loaded yet.
            Self::Rows if config.compact_rows => ("compact", FOR_EVER, retention.as_str()),
            Self::Rows => ("delete", retention.as_str(), "0"),
            Self::History => ("delete", FOR_EVER, "0"),
            Self::State => ("compact", FOR_EVER, "0"),
        };
        let mut settings = vec![
            ("cleanup.policy", cleanup.to_owned()),
            ("retention.ms", retention_ms.to_owned()),
            ("retention.bytes", FOR_EVER.to_owned()),
            ("min.compaction.lag.ms", compaction_lag.to_owned()),
            ("max.message.bytes", batch_limit(config).to_string()),
        ];
        if let Self::State = self {
            // Only closed segments are compacted, and each start reads the whole topic.
            settings.extend([("segment.ms", HOUR_MS.to_string()), ("segment.bytes", batch_limit(config).to_string())]);
        }
        settings
    }
}

/// Kafka limits the batch, which adds headers and may grow under compression.
pub(crate) fn batch_limit(config: &lockstep_config::Kafka) -> usize {
    config.max_message_size.bytes() + (1 << 20)
}
