//! Logs, metrics, probes and the restart policy.
